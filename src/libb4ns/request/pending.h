/* SPDX-License-Identifier: MIT */
/*
 * Pending calls: those whose reply is put off, because natively they would block.
 *
 * A call stops pending when its socket is ready, when the socket's timeout runs out, or when a
 * signal is waiting for the caller. The kernel reports neither a signal nor a caller's death,
 * so while there are pending calls a timer polls them.
 */
#pragma once

#include "base/clock.h"
#include "journal_header.h"

#define NO_DEADLINE UINT64_MAX

struct call;

struct pending_calls {
	struct pending_call *newest; /* the head of a list of all */
	struct pending_call *by_thread[256];
	size_t count;

	struct journal_header *journal;
	size_t first_free_entry; /* no earlier entry of the journal is free */

	/* Borrowed. The timer's event points to this struct, and a socket's to its pending_call. */
	int events;
	int timer;
	uint64_t timer_expiry; /* 0 if it is not armed */
	uint64_t next_poll;    /* when all calls are next polled, or NO_DEADLINE */
	size_t polls;	       /* how often they have been */
	bool poll_soon;	       /* see struct signal_scan */
};

struct wait_spec {
	/* Returns the call's result, or CALL_PENDING to go on waiting. call->thread is NULL. */
	int (*resume)(struct call *call);
	/* EPOLLIN or EPOLLOUT: resume when the socket is ready. 0: resume at each poll. */
	uint32_t events;
	int timeout_result;
	/*
	 * 0 for a blocking call, which ends with a signal or the socket's timeout. Otherwise a time
	 * by now_ns, or NO_DEADLINE, for a call that no signal may interrupt.
	 */
	uint64_t deadline;
};

/* Makes a copy of the call pending. Returns CALL_PENDING, or an error. */
int call_wait(const struct call *call, struct wait_spec spec);

int pending_init(struct pending_calls *calls, int events, struct journal_header *journal);
/* Fails the calls with ECONNABORTED. */
void pending_free(struct pending_calls *calls);

/* For the event loop: a pending call's socket is ready, or the timer has expired. */
void pending_on_socket(struct pending_calls *calls, struct pending_call *pending);
void pending_on_timer(struct pending_calls *calls);

/* Moves an entry of the journal to its `current`, so that the call can be handled again. */
void pending_make_current(struct pending_calls *calls, struct seccomp_notif *entry);
/* Closes our copies of the listeners of interrupted accepts: the program may have closed its. */
void pending_release_listeners(struct pending_calls *calls);
/* Drops the calls of a notify descriptor that is about to be closed. */
void pending_cancel(struct pending_calls *calls, int notify);
