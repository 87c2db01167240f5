/* SPDX-License-Identifier: MIT */
/*
 * The supervisors that the daemon has started, one for each spec. Nothing here
 * waits: a start or stop that returns 0 is reported exactly once, mostly later.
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

struct child {
	enum {
		CHILD_STARTING,
		CHILD_RUNNING,
		CHILD_STOPPING,
		CHILD_DEAD
	} state;
	struct spec spec;
	struct spec successor; /* or zeroed: what to start once it has stopped */
	bool idle;	       /* its container has ended, and it has freed the ports */
	pid_t pid;
	int output;	  /* its log, and also its --ready-fd and --idle-fd */
	int64_t deadline; /* when it is killed, or 0 */
	struct waiter waiter;
	bool line_ended;
	struct b4ns_error last_line;
};

struct children {
	const char *const *command; /* the words that every supervisor starts with */
	int lifeline[2];	    /* a pipe that reaches its end when the daemon does */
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
void children_attend(struct children *children, const struct pollfd *fds);

/* Call on SIGCHLD. */
void children_reap(struct children *children);
