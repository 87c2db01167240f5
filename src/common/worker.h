/* SPDX-License-Identifier: MIT */
/* A worker is the process that serves one container. */
#pragma once

#include <stdbool.h>

#include "b4ns.h"

/* Something to attend to between calls. ready returns whether to go on watching fd. */
struct watch {
	int fd;
	bool (*ready)(void *data);
	void *data;
};

/* b4ns_policy_reserve, with a little patience for an earlier worker that is still exiting. */
int worker_reserve_ports(struct b4ns_policy *policy, struct b4ns_error *error);

/*
 * Turns a fresh child into a worker: cut loose from its parent's session,
 * directory, signals, standard input and output, and from spare privileges.
 */
int worker_detach(struct b4ns_error *error);

/* A context for the container of pid that serves notify_fd (consumed). -ESRCH: pid has gone. */
int worker_context_new(struct b4ns_context **context, struct b4ns_policy *policy, pid_t pid,
		       unsigned traps, int notify_fd, struct b4ns_error *error);

/* Serves until the container has no process left. Logs a failure. */
int worker_serve(struct b4ns_context *context, struct watch *watches, size_t count);
