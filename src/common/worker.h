/* SPDX-License-Identifier: MIT */
/* A worker is the process that serves one container. */
#pragma once

#include <stdbool.h>

#include "b4ns.h"
#include "dns.h"
#include "status.h"

/* Something to attend to between calls. ready returns whether to go on watching fd. */
struct watch {
	int fd;
	bool (*ready)(void *data);
	void *data;
};

/* It starts as { policy }, and owns all that it points to. */
struct worker {
	struct b4ns_policy *policy;
	struct b4ns_policy *rules; /* of the last reload, or NULL */
	struct b4ns_context *context;
	struct dns *dns; /* or NULL: its owner sets this between worker_start and worker_serve */
};

/* b4ns_policy_reserve, with a little patience for an earlier worker that is still exiting. */
int worker_reserve_ports(struct b4ns_policy *policy, struct b4ns_error *error);

/*
 * Turns a fresh child into a worker: cut loose from its parent's session,
 * directory, signals, standard input and output, and from spare privileges.
 */
int worker_detach(struct b4ns_error *error);

/* Takes the ports, and prepares to serve notify_fd (consumed). -ESRCH: the container has gone. */
int worker_start(struct worker *worker, const struct status_subject *container, int notify_fd,
		 struct b4ns_error *error);

/* Serves until the container has no process left, and reloads on SIGHUP. Logs a failure. */
int worker_serve(struct worker *worker, struct watch *watches, size_t count);

/* Reads the settings' files again, and logs the outcome. */
void worker_reload(struct worker *worker);

/* Whether or not it has started. */
void worker_release(struct worker *worker);
