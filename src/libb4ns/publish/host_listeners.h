/* SPDX-License-Identifier: MIT */
/*
 * Our own listeners on published host ports, for each rule and family that the program's socket is
 * not bound to. Their connections wait for the program's accept: see waiting.h.
 *
 * The port of a --forward is open even if the program has no socket for it, since a container that
 * shares its network may have one. Those connections go to the runtime's relay.
 */
#pragma once

#include "bindings.h"
#include "request/container.h"

struct host_listeners {
	/* IPv6 and IPv4 for each rule. NULL before the start, and if accept is not trapped. */
	struct host_listener *all;
	size_t count;
	/* An epoll set of them, or -1. Its event in the container's set points to this struct. */
	int events;
};

/* Once, when the runtime has set its callbacks. A failure here or below is logged. */
void host_listeners_start(struct container *container);
void host_listeners_free(struct host_listeners *listeners);

/* Opens and closes them to match the bindings: for one port of the container, or with 0 for all. */
void host_listeners_update(struct container *container, uint16_t port);
/* Closes those that are in the way of this binding's socket. Update afterwards. */
void host_listeners_make_way(struct host_listeners *listeners, const struct binding *binding);

/* Call it when `events` is readable, after a sweep of the bindings. */
void host_listeners_accept(struct container *container);
