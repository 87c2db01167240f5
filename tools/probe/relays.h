/* SPDX-License-Identifier: MIT */
/* Copies between connections that arrived inside a container and the host listeners. */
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

/* Waits for what the servers last wrote to be passed on, and ends every relay. */
void relays_finish(struct relays *relays, int patience_ms);
