/* SPDX-License-Identifier: MIT */
/*
 * A keeper is the parent of a container's worker, and forks another when that
 * dies. It holds what must last: the reservations, the journal, the status entry
 * and a copy of each notify descriptor. It reads nothing of the container's.
 *
 * Orders come on a channel. One with a notify descriptor is an exec, and one
 * without asks for a reload. The keeper notes each, and passes it on through a
 * link. A worker whose link has ended has no keeper, and reads the channel itself.
 */
#pragma once

#include <poll.h>
#include <stdbool.h>

#include "b4ns.h"

enum {
	KEEPER_LINK,
	KEEPER_CHANNEL,
	KEEPER_COMMAND,
	KEEPER_NOTIFY /* and all after it */
};

struct keeper {
	int channel;   /* or -1 */
	int command;   /* or -1: a pidfd, with whose end standard error is let go */
	bool replaces; /* the worker has had a predecessor */
	struct pollfd *fds;
	size_t count;
	volatile struct {
		bool serving, reload_due, reloading;
	} * shared;
};

/* notify is consumed. */
int keeper_init(struct keeper *keeper, int notify);

/*
 * Like fork, it returns 1 in each new worker, which owns fds from KEEPER_NOTIFY on.
 * In the keeper it returns 0 once the container has ended or was refused, -ELOOP
 * on giving up, which it logs, or the errno that prevented a first worker.
 */
int keeper_run(struct keeper *keeper);

/* 0: the channel has ended. -EAGAIN: no order. *notify is -1 unless the order is an exec. */
int order_receive(int channel, int *notify);
/* Later sends fail, so that the supervisor starts another keeper. Returns whether one is left. */
bool orders_close(int channel);

void keeper_release(struct keeper *keeper);
