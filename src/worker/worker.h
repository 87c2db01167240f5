/* SPDX-License-Identifier: MIT */
/* A worker is the process that serves one container. Its parent is a keeper: see keeper.h. */
#pragma once

#include <stdbool.h>

#include "b4ns.h"
#include "dns/dns.h"
#include "keeper.h"
#include "names.h"
#include "status.h"

/* A descriptor for the worker's event loop, or -1. ready returns whether to go on watching it. */
struct watch {
	int fd;
	bool (*ready)(void *data);
	void *data;
};

/* It owns all that it points to, except data. */
struct worker {
	/* The caller sets these before worker_start; of the keeper, only channel and command. */
	struct b4ns_policy *policy;
	struct keeper keeper;
	struct names names; /* only `wanted` */
	bool reload;	    /* a reload has been asked for already */
	int answer; /* where someone waits until the container is served or refused, or -1 */

	/* The caller may set these between worker_start and worker_serve. */
	struct dns *dns;
	struct interface *interface; /* at any time: see worker_serve_interface */
	/* Called with the rules of each reload, which it may refuse, and does not own. */
	int (*adopt)(void *data, const struct b4ns_policy *rules, struct b4ns_error *error);
	void *data;

	struct b4ns_context *context;
	struct b4ns_journal *journal;
	struct b4ns_policy *rules; /* of the last reload, or NULL */
	struct relay *relay;	   /* or NULL until there is something to relay */
	/* These can begin while the event loop runs, whose epoll set `events` then points to. */
	struct watch relay_watch, interface_watch;
	const int *events;
	bool is_last_process; /* of the keeper and its worker, so it removes the status entry */
};

/* b4ns_policy_reserve, retried briefly on EADDRINUSE: an earlier worker may still be exiting. */
int worker_reserve_ports(struct b4ns_policy *policy, struct b4ns_error *error);

/*
 * Prepares a fresh child to be a keeper. It leaves its parent's session and directory, resets its
 * signals, closes standard input and output, drops spare capabilities and enters the allowlist.
 */
int worker_detach(struct b4ns_error *error);

/*
 * Reserves the ports, and becomes the keeper of notify_fd (consumed). It returns in each worker
 * that the keeper forks, and in the keeper only if that cannot begin. -ESRCH: the container has
 * gone.
 */
int worker_start(struct worker *worker, const struct status_subject *container, int notify_fd,
		 struct b4ns_error *error);

/* The rules in force: those of the last reload, or else the policy's. */
const struct b4ns_policy *worker_rules(const struct worker *worker);

/* With the worker as its data. */
relay_getter worker_get_relay;

/* Puts worker->interface to use. closed: an engine has closed the network. */
int worker_serve_interface(struct worker *worker, bool closed, struct b4ns_error *error);

/*
 * Serves trapped calls, requests, SIGHUP and the watches. Returns 0 when no process is left, and 1
 * if it is asked to stop before that. Logs a failure.
 */
int worker_serve(struct worker *worker, struct watch *watches, size_t count);

/* Says why the container is not served: to whoever waits for the answer, or else in the log. */
void worker_report_failure(const struct worker *worker, int code, const struct b4ns_error *error);

/* Safe whether or not worker_start was called. */
void worker_release(struct worker *worker);
