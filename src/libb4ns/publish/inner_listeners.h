/* SPDX-License-Identifier: MIT */
/*
 * A published port, kept open inside.
 *
 * One socket cannot listen in two namespaces. So for each family that a host
 * listener serves, a door listens in its place in the container's network.
 * Whoever comes to it is given a connection to the real listener, and the
 * runtime gets both to copy between. We hold the doors ourselves, so that one
 * is gone by the time that the program binds its port again.
 */
#pragma once

#include "bindings.h"
#include "request/call.h"

struct doors {
	struct door *first;
	int events; /* an epoll set of them, inside the context's; -1 before the first */
	b4ns_listener_fn *announce;
	b4ns_relay_fn *relay;
	void *data;
};

/*
 * For a host socket that has begun to listen. A failure is logged, and leaves the
 * port closed inside.
 */
void doors_open(const struct call *call, const struct binding *binding);
/* For the listeners that a predecessor left. */
void doors_reopen(const struct call *call);
/* Closes those whose listeners the last sweep of the bindings found gone. */
void doors_prune(struct b4ns_context *context);
bool doors_hold(const struct doors *doors, uint16_t port);
/* Call it when `events` is readable. */
void doors_admit(struct b4ns_context *context);
void doors_free(struct doors *doors);
