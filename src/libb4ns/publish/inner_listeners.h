/* SPDX-License-Identifier: MIT */
/*
 * Inner listeners keep a published port open in the container's own network.
 *
 * One socket cannot listen in two namespaces. So for each family that a published listener
 * serves on the host, an inner listener takes its place in the container, where ss(8) lists it.
 * If accept is trapped, its connections wait for that: see waiting.h. Otherwise we connect to the
 * real listener for each, and give the runtime both sockets to relay between.
 * We hold the inner listeners ourselves, so that we can close one before the program binds its
 * port again.
 */
#pragma once

#include "bindings.h"
#include "request/call.h"
#include "source.h"

struct inner_listeners {
	struct inner_listener *first;
	/* An epoll set of them, or -1. Its event in the container's set points to this struct. */
	int events;
	struct host_addresses host_addresses;

	/* The runtime's. Either callback may be NULL. */
	b4ns_listener_fn *announce;
	b4ns_relay_fn *relay;
	void *runtime_data;
};

/* For a host socket that has begun to listen. A failure is logged, and leaves the port closed. */
void inner_listeners_open(struct inner_listeners *listeners, const struct call *call,
			  const struct binding *binding);
/* Closes those that no listening host socket stands behind. */
void inner_listeners_prune(struct inner_listeners *listeners, const struct bindings *bindings);
void inner_listeners_free(struct inner_listeners *listeners);

bool inner_listeners_have_port(const struct inner_listeners *listeners, uint16_t port);
/* Whether one has the port and the family of this address. */
bool inner_listeners_serve(const struct inner_listeners *listeners, const struct address *to);

/* Call it when `events` is readable, after a sweep of the bindings. */
void inner_listeners_accept(struct inner_listeners *listeners, struct container *container);
