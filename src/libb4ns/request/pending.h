/* SPDX-License-Identifier: MIT */
/*
 * Calls whose reply is held, because natively they would block.
 *
 * A hold ends when its handler has a result, when the socket's timeout
 * runs out, or when a signal is waiting for the caller. Nothing announces that
 * a caller has gone, so a timer looks at all holds while there are any.
 */
#pragma once

#include "api/journal.h"
#include "base/clock.h"
#include "call.h"

struct holds {
	struct hold *first;
	struct hold *by_thread[256];
	size_t count, reviews;
	size_t first_free;  /* no entry of the ledger before it is */
	uint64_t review_at; /* when all are next looked at; UINT64_MAX if there are none */
	int events; /* borrowed; the timer's event has this struct as its data, and others a hold */
	int timer;
	bool undecided; /* see struct signal_round */
	struct ledger *ledger;
	uint64_t armed_for; /* 0 if not */
};

struct hold_terms {
	call_handler *resume; /* returns CALL_HELD to go on waiting; call->thread is NULL */
	uint32_t events;      /* EPOLLIN or EPOLLOUT: resume then. 0: at each tick. */
	int on_timeout;
	uint64_t until; /* or 0. For a call that natively never waits: no signal ends it sooner. */
};

int holds_init(struct holds *holds, int events, struct ledger *ledger);
void holds_free(struct holds *holds);

/* Returns CALL_HELD, or an error. */
int call_hold(const struct call *call, struct hold_terms terms);

/* Moves an entry of the ledger to its `current`, to be handled anew. */
void holds_make_current(struct holds *holds, struct seccomp_notif *entry);

void holds_ready(struct holds *holds, struct hold *hold);
void holds_tick(struct holds *holds);
/* Lets go of the listeners of accepts that no longer wait: the program may have closed them. */
void holds_release_listeners(struct holds *holds);
/* Drops the holds of a notify descriptor that is about to be closed. */
void holds_cancel(struct holds *holds, int notify);
