/* SPDX-License-Identifier: MIT */
/*
 * The DNS relay. It listens inside a container, at the addresses that the container's resolv.conf
 * names or has named. If those are the host's, a query goes to the server whose address it was sent
 * to. Otherwise it goes to the host's servers in turn, as glibc's would. Either way, a client
 * cannot choose any other destination. No function here waits.
 */
#pragma once

#include "base/address.h"
#include "resolvers.h"

#define RELAY_SOCKETS_MAX (2 * RESOLVERS_LISTED)

struct relay;

int relay_new(struct relay **result);
void relay_free(struct relay *relay);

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

/* Whenever this descriptor is readable, dispatch. */
int relay_fd(const struct relay *relay);
void relay_dispatch(struct relay *relay);
