/* SPDX-License-Identifier: MIT */
/*
 * A keeper is the parent of a container's worker, and forks another when that dies. It holds what
 * must outlast a worker: the reserved ports, the journal, the status entry and a copy of each
 * notify descriptor. It reads nothing of the container's.
 *
 * A supervisor or a runtime sends it requests on the channel: see channel.h. The keeper records
 * each, and forwards it on the link, a socket to the current worker. If the keeper dies, the link
 * closes, and the worker reads the channel itself.
 */
#pragma once

#include <poll.h>
#include <stdbool.h>

#include "channel.h"

/* Indexes in keeper.fds. */
enum {
	KEEPER_LINK,
	KEEPER_CHANNEL,
	KEEPER_LISTENER,
	KEEPER_COMMAND,
	KEEPER_NOTIFY /* the first notify descriptor; the others follow */
};

/* In memory that a keeper shares with its workers. */
struct keeper_shared {
	bool serving;	 /* the current worker has reached its event loop */
	bool reload_due; /* a reload was asked for, and no worker has begun it */
	bool reloading;
};

struct keeper {
	struct channel channel;
	int command;   /* a pidfd, or -1: when that process exits, we close standard error */
	bool replaces; /* the current worker is not the first */
	bool stopping; /* REQUEST_STOP has come */
	struct pollfd *fds;
	size_t count;
	volatile struct keeper_shared *shared;
};

/* notify is consumed. */
int keeper_init(struct keeper *keeper, int notify);

/*
 * Forks workers for as long as the container has processes. Returns 1 in each new worker, which
 * owns fds from KEEPER_NOTIFY on. In the keeper it returns 0 once the container has ended, the
 * first worker has refused it, or a stop was asked for; -ELOOP after too many crashes, which it
 * logs; or the errno that prevented a first worker.
 */
int keeper_run(struct keeper *keeper);

void keeper_release(struct keeper *keeper);
