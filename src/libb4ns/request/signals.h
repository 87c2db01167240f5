/* SPDX-License-Identifier: MIT */
/*
 * Signals to a thread whose call is pending.
 *
 * Under WAIT_KILLABLE_RECV the thread handles no signal, and joins no group stop, until we reply.
 * The reply for that is ERESTARTSYS. The kernel acts on it only if the thread has the flag
 * TIF_SIGPENDING; otherwise the program would get it as an errno. So we must know of that flag.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct call;

/* What earlier polls of one pending call have found. Only `interruptible` may start non-zero. */
struct signal_watch {
	bool interruptible; /* the thread has slept interruptibly in this call */
	uint64_t shared;    /* signals that have stayed pending for its process */
	unsigned polls;	    /* for so many polls in a row */
};

/* What one poll of all pending calls has found out about their processes. It starts at zero. */
struct signal_scan {
	struct signal_process {
		pid_t pid;
		bool stopping, interrupted;
	} processes[64];
	bool undecided; /* some signal may be waiting, so the next poll should come soon */
};

/* Whether the caller has TIF_SIGPENDING. After a yes, check that the call still waits. */
bool signal_is_waiting(const struct call *call, struct signal_watch *watch,
		       struct signal_scan *scan);

/* Whether the thread has a handler for a signal that may come at any time, and often. */
bool signal_may_restart(pid_t tid);
