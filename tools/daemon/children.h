/* SPDX-License-Identifier: MIT */
/*
 * The supervisors that the daemon has started, one for each spec. Nothing here blocks: if a start
 * or a stop returns 0, its waiter is called exactly once, usually later.
 */
#pragma once

#include <poll.h>
#include <stdbool.h>
#include <stdint.h>

#include "spec.h"

#define CHILDREN_MAX 1024

struct child;

struct waiter {
	/* failure is NULL on success. The child, if any, lasts only for the call. */
	void (*done)(void *data, const struct child *child, const char *failure);
	void *data;
};

enum child_state {
	CHILD_STARTING,
	CHILD_RUNNING,
	CHILD_STOPPING,
	CHILD_DEAD, /* it ended by itself, and is kept until its spec is deleted or posted again */
};

struct child {
	enum child_state state;
	struct spec spec;
	struct spec next_spec; /* what to start once it has stopped, or zeroed */
	bool idle;	       /* its container has ended, and it has released the ports */
	pid_t pid;

	/* While it starts or stops. */
	struct waiter waiter;
	int64_t deadline; /* when it gets SIGKILL, or 0 */
	bool timed_out;

	int output;		     /* its log, and also its --ready-fd and --idle-fd */
	struct b4ns_error last_line; /* of its log: the reason, if it fails to start */
	bool line_ended;
};

struct children {
	const char *const *command; /* the words that every supervisor's argv starts with */
	int exit_pipe[2];	    /* their --exit-fd, which hangs up when the daemon ends */
	struct child *list[CHILDREN_MAX];
	size_t count;
};

/* The spec may be consumed, and is then zeroed. */
int children_start(struct children *children, struct spec *spec, struct waiter waiter,
		   struct b4ns_error *error);
int children_stop(struct children *children, const char *id, struct waiter waiter,
		  struct b4ns_error *error);
void children_stop_all(struct children *children);

/* Fills in an entry for each child, and returns the next deadline, or INT64_MAX. */
int64_t children_prepare_poll(const struct children *children, struct pollfd *fds);
/* After poll: reads their output, and kills those that are past their deadline. */
void children_dispatch(struct children *children, const struct pollfd *fds);

/* Call on SIGCHLD. */
void children_reap(struct children *children);
