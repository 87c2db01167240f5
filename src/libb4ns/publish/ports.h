/* SPDX-License-Identifier: MIT */
/*
 * Holding a published host port.
 *
 * A reservation is a bound socket that does not listen. Without SO_REUSEADDR
 * it keeps every other socket off the port, also while the container's server
 * is restarting; the option is set only to let our own socket in. Containers
 * that share a policy share its reservations, so the first to bind also takes
 * a lock, an abstract Unix name, which like the port belongs to the network
 * namespace and ends with its holder.
 *
 * A second UDP socket would take datagrams from the first, and a path has room
 * for only one. So these are found free, and reserved by a name alone.
 */
#pragma once

#include "policy/policy.h"

/* Returns the descriptor that holds the lock, or -EADDRINUSE. */
int port_lock(const struct publish *rule);

/* For a rule that the container has not bound: 0, or why it could not. For TCP, hold the lock. */
int port_check_free(const struct publish *rule);

/* Whether the host has the policy's source addresses. */
int port_check_outbound(const struct b4ns_policy *policy, struct b4ns_error *error);

/* While it is open, a socket with SO_REUSEADDR can bind and listen on the port. */
int port_set_open(const struct publish *rule, bool open);
/* A worker may have been killed while it had the port open. */
void port_close_if_abandoned(const struct publish *rule);

/* b4ns_policy_reserve, without the check of --outbound-addr. */
int ports_reserve(struct b4ns_policy *policy, struct b4ns_error *error);
