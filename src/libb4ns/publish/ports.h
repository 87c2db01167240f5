/* SPDX-License-Identifier: MIT */
/*
 * Reserving a published port on the host.
 *
 * A reservation is a bound socket that does not listen. Without SO_REUSEADDR it keeps every other
 * socket off the port, also while the container's server is restarting. The option is set only
 * to let our own socket in. Containers that share a policy share its reservations, so the first
 * to bind also takes a lock. That is an abstract Unix name, which like the port belongs to the
 * network namespace and ends with its holder.
 *
 * A second UDP socket would take datagrams from the first, and a path has room for only one
 * socket. So these are checked to be free, and reserved by an abstract name alone.
 */
#pragma once

#include "policy/policy.h"

/* Returns the descriptor that holds the lock, or -EADDRINUSE. */
int port_lock(const struct publish *rule);

/* For a rule that the container has not bound: 0, or why it could not. For TCP, hold the lock. */
int port_check_free(const struct publish *rule);

/* Between these two, a socket with SO_REUSEADDR can bind the reserved port and listen. */
int port_allow_bind(const struct publish *rule);
void port_forbid_bind(const struct publish *rule);
/* A worker may have been killed between the two. */
void port_forbid_bind_if_abandoned(const struct publish *rule);

/* A non-blocking listener for one family of a rule whose lock we hold. */
int port_listen(const struct publish *rule, bool v4, int domain);

/* The two halves of b4ns_policy_reserve: the ports, and whether the host has --outbound-addr. */
int ports_reserve(struct b4ns_policy *policy, struct b4ns_error *error);
int ports_check_outbound(const struct b4ns_policy *policy, struct b4ns_error *error);
