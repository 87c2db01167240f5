/* SPDX-License-Identifier: MIT */
/* A container's published ports: which of its sockets have them, on the host and inside. */
#pragma once

#include "bindings.h"
#include "host_listeners.h"
#include "inner_listeners.h"
#include "loopback_warning.h"
#include "request/call.h"
#include "waiting.h"

struct published {
	const struct b4ns_policy *policy; /* as it was at the start: a reload changes no port */
	struct bindings bindings;
	struct inner_listeners inner_listeners;
	struct host_listeners host_listeners;
	struct waiting_connections waiting;
	struct loopback_warning loopback_warning;
	/*
	 * Or NULL. The runtime may have sockets of its own in the container, such as a DNS relay.
	 */
	b4ns_clash_fn *runtime_clash;
	void *runtime_data;
};

/* The binding of the call's socket, or NULL if that is not on a published port. */
struct binding *published_find(const struct call *call);
/* Records the binding of a socket, or replaces its record. */
int published_add(const struct call *call, int sock, const struct binding *binding);

/* Forgets the sockets that have been closed, and brings our own listeners up to date. */
int published_sweep(struct container *container);

/* -EADDRINUSE if a socket with this binding could not bind or listen, were all in one namespace. */
int published_check_conflict(struct container *container, const struct binding *binding);

/* listen, on a socket that has a binding. */
int published_listen(const struct call *call, struct binding *binding, int backlog);

/* For a socket that connects out from the host's port, and so is no server. */
void published_note_connect(const struct call *call, struct binding *binding);

/* Opens the inner listeners of the host listeners that an earlier worker left. */
void published_reopen(const struct call *call);

/* Whether a socket of the runtime's is bound to this address in the container. */
bool published_runtime_has(const struct published *published, const struct address *local,
			   int type);
/* The same, and if so the runtime closes that socket. */
bool published_runtime_release(const struct published *published, const struct address *local,
			       int type);
