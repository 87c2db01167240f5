/* SPDX-License-Identifier: MIT */
/*
 * A published listener is a host socket, so a connection that arrives inside the container's
 * network cannot reach it. The worker accepts that connection and makes another to the listener,
 * and a relay copies between the two.
 */
#pragma once

#include <stddef.h>

#define RELAYS_MAX 8192

struct relays {
	int events; /* an epoll set: dispatch when it is readable */
	struct relay_pair *first;
	size_t count;
};

/* Consumes two non-blocking TCP sockets. On failure, or at the limit, both are reset. */
int relays_add(struct relays *relays, int inside, int host);
void relays_dispatch(struct relays *relays);

/* Ends every relay, after waiting for what the servers last wrote to be passed on. */
void relays_finish(struct relays *relays, int timeout_ms);
