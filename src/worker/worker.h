/* SPDX-License-Identifier: MIT */
/* A worker is the process that serves one container. */
#pragma once

#include <stdbool.h>

#include "b4ns.h"
#include "dns/dns.h"
#include "keeper.h"
#include "status.h"

/* Something to attend to between calls. ready returns whether to go on watching fd. */
struct watch {
	int fd;
	bool (*ready)(void *data);
	void *data;
};

/* It starts as { policy, { channel, command } }, and owns all that it points to. */
struct worker {
	struct b4ns_policy *policy;
	struct keeper keeper;
	bool reload;	 /* set it before worker_start if a reload was asked for meanwhile */
	bool ends_entry; /* no other process is left to remove the status entry */
	struct b4ns_journal *journal;
	struct b4ns_policy *rules; /* of the last reload, or NULL */
	struct b4ns_context *context;
	struct dns *dns; /* or NULL: its owner sets this between worker_start and worker_serve */
	/* Or NULL, and set then too. It may refuse the rules of a reload, and does not own them. */
	int (*adopt)(void *data, const struct b4ns_policy *rules, struct b4ns_error *error);
	void *data;
};

/* b4ns_policy_reserve, with a little patience for an earlier worker that is still exiting. */
int worker_reserve_ports(struct b4ns_policy *policy, struct b4ns_error *error);

/*
 * Turns a fresh child into a keeper: cut loose from its parent's session,
 * directory, signals, standard input and output, and from spare privileges.
 */
int worker_detach(struct b4ns_error *error);

/*
 * Takes the ports, and stays as the keeper of notify_fd (consumed), never to
 * return unless it cannot begin. It returns in each worker that the keeper forks.
 * -ESRCH: the container has gone.
 */
int worker_start(struct worker *worker, const struct status_subject *container, int notify_fd,
		 struct b4ns_error *error);

/* Those in force. */
const struct b4ns_policy *worker_rules(const struct worker *worker);

/* Obeys orders and SIGHUP, and serves while a process is left. Logs a failure. */
int worker_serve(struct worker *worker, struct watch *watches, size_t count);

/* Whether or not it has started. */
void worker_release(struct worker *worker);
