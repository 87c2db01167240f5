/* SPDX-License-Identifier: MIT */
/*
 * Passes the runtime's hand-overs on to the container's server: that of its first process, and one
 * for each exec. crun connects when it creates a container, and may send only when it starts it.
 */
#pragma once

#include "service.h"

struct handovers {
	struct service *service;
	const char *id;
	int events;
	bool started; /* the server has the container's first process */

	/* Kept while the service has ports_at_start, for another server. */
	struct {
		int notify; /* or -1 */
		unsigned traps;
		pid_t pid;
	} first;
};

int handovers_open(struct handovers *handovers, struct service *service, const char *id);

/*
 * Returns once the process of this pidfd has exited or `other`, which may be -1, is readable, and
 * nothing is left to read. True if the process is still there.
 */
bool handovers_forward(struct handovers *handovers, int process, int other);

/* Gives the first hand-over, if that has come, to a server that has replaced the first. */
int handovers_repeat_first(const struct handovers *handovers, struct b4ns_error *error);
