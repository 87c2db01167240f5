/* SPDX-License-Identifier: MIT */
/*
 * Signals to a thread whose call is held.
 *
 * Under WAIT_KILLABLE_RECV it handles no signal, and joins no group stop, until
 * we reply. The reply for that is ERESTARTSYS, which the kernel acts on only if it
 * has marked the thread with TIF_SIGPENDING. Otherwise the program would get it.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct call;

/* What earlier looks at one held call have found. */
struct signal_watch {
	bool interruptible; /* its wait began so; the rest starts at zero */
	unsigned sightings; /* looks in a row that found `shared` pending for its process */
	uint64_t shared;
};

/* What one round of looks, at all held calls, knows of their processes. It starts at zero. */
struct signal_round {
	struct signal_process {
		pid_t pid;
		bool stopping, interrupted;
	} processes[64];
	bool undecided; /* the next round should come soon */
};

/* Whether the caller is marked. Ask at intervals, and then check that the call still waits. */
bool signal_is_waiting(const struct call *call, struct signal_watch *watch,
		       struct signal_round *round);

/* Whether the thread has a handler for a signal that may come at any time, and often. */
bool signal_may_restart(pid_t tid);
