/* SPDX-License-Identifier: MIT */
/*
 * Passes the runtime's hand-overs on to the container's server: that of its first process, and one
 * for each exec. crun connects when it creates a container, and may send only when it starts it.
 */
#pragma once

#include "service.h"

struct handovers {
	const struct service *service;
	const char *id;
	int events;
	bool started; /* the server has the container's first process */
};

int handovers_open(struct handovers *handovers, const struct service *service, const char *id);

/* Returns once the process of this pidfd has exited, and nothing is left to read. */
void handovers_forward(struct handovers *handovers, int process);
