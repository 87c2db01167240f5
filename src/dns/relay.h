/* SPDX-License-Identifier: MIT */
/*
 * The DNS relay. It listens inside a container at the addresses that its
 * resolv.conf names, or has named. If those are the host's, a query goes to the
 * resolver whose address it came to. Otherwise it goes to the host's resolvers
 * in turn, as glibc's would. Either way, a client chooses no other destination.
 */
#pragma once

#include "b4ns.h"
#include "resolvers.h"

#define RELAY_SOCKETS_MAX (2 * RESOLVERS_LISTED)

struct relay;

/* None of these waits. */
int relay_new(struct relay **result);
void relay_free(struct relay *relay);

/* The host's resolvers and the container's: before the first socket, and after each change. */
void relay_set_resolvers(struct relay *relay, const struct resolvers *hosts,
			 const struct resolvers *containers);

/* Serves sock (consumed), a socket inside at port 53. The oldest unlisted one makes room. */
int relay_serve(struct relay *relay, int sock);

/* Whether there is a socket at the address of each of the container's resolvers. */
bool relay_is_complete(const struct relay *relay);

/* Whether a socket of the relay is in the way of a bind. With release, each that is gets closed. */
bool relay_yield(struct relay *relay, const struct b4ns_endpoint *local, int type, bool release);

/* Whenever this descriptor is readable, dispatch. */
int relay_fd(const struct relay *relay);
void relay_dispatch(struct relay *relay);
