/* SPDX-License-Identifier: MIT */
/*
 * A worker's end of b4ns-relay, the process that relays its container's DNS queries, UDP and ICMP
 * echo. The worker keeps all that it has given the process, and gives it to another if that dies.
 */
#pragma once

#include "addresses.h"
#include "b4ns.h"
#include "resolvers.h"

#define RELAY_SOCKETS_MAX (2 * RESOLVERS_LISTED) /* for one resolv.conf */

struct relay;

/*
 * policy has the published ports. It must outlast the relay, and rules must until a reload. So must
 * lookups, the descriptor of the table in which it records answers, unless that is negative.
 * is_replacement: the container has had another worker.
 */
int relay_new(struct relay **result, const struct b4ns_policy *policy,
	      const struct b4ns_policy *rules, int lookups, bool is_replacement);
/* Ends it, and so frees its ports. relay may be NULL. */
void relay_free(struct relay *relay);

/*
 * Returns once all that the container has sent so far is decided, and reported. relay may be NULL.
 */
void relay_flush(struct relay *relay);

/* After a reload. Once this returns, nothing passes that the new rules deny. */
void relay_reload(struct relay *relay, const struct b4ns_policy *rules);

/*
 * The process gets a copy of the lock on its network's relay, which the caller keeps open. After a
 * crash of the worker, nobody can then take the lock while the process still has its sockets.
 */
void relay_share_lock(struct relay *relay, int lock);

/*
 * Whenever this descriptor is readable, follow the host's resolv.conf, and then dispatch. The
 * process has no standard error, so its messages come this way too.
 */
int relay_fd(const struct relay *relay);
void relay_dispatch(struct relay *relay);

/* ---- DNS ---- */

/* Call before the first socket, and after each change of either list. */
void relay_set_resolvers(struct relay *relay, const struct resolvers *host,
			 const struct resolvers *container);
/*
 * Serves sock (consumed), which is bound to port 53 inside. If there are too many, the oldest whose
 * address the container no longer lists is closed.
 */
int relay_serve(struct relay *relay, int sock);
/* Whether a socket of the relay would make a bind to this address fail with EADDRINUSE. */
bool relay_conflicts(const struct relay *relay, const struct address *local, int type);
/* Closes each socket that would. */
void relay_close_conflicting(struct relay *relay, const struct address *local, int type);

/* ---- UDP and ICMP echo ---- */

/*
 * Consumes tun, which is attached with IFF_TUN | IFF_NO_PI, and diag, a NETLINK_SOCK_DIAG socket of
 * the container's namespace. closed: an engine has closed the network, so that defaults open
 * nothing. Returns once the published UDP ports are bound.
 */
int relay_set_device(struct relay *relay, int tun, int diag, bool closed,
		     const struct interface_addresses *addresses, struct b4ns_error *error);
/* After each change of the interface's addresses. */
void relay_set_addresses(struct relay *relay, const struct interface_addresses *addresses);
