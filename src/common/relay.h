/* SPDX-License-Identifier: MIT */
/*
 * The DNS relay. It listens inside a container at the addresses that its
 * resolv.conf names. What arrives at the address of one of the host's resolvers
 * goes to that one, and the rest to any of them: a client chooses no destination.
 */
#pragma once

#include "b4ns.h"
#include "resolvers.h"

#define RELAY_SOCKETS_MAX (2 * RESOLVERS_MAX)

struct relay;

/* None of these waits. */
int relay_new(struct relay **result);
void relay_free(struct relay *relay);

/*
 * Serves sock (consumed), a socket inside at port 53. hosts, the host's resolvers,
 * is not empty. It is NULL only if the socket's address is known to be one of them.
 */
int relay_serve(struct relay *relay, int sock, const struct resolvers *hosts);

/* Whether a socket of the relay is in the way of a bind. With release, each that is gets closed. */
bool relay_yield(struct relay *relay, const struct b4ns_endpoint *local, int type, bool release);

/* Whenever this descriptor is readable, dispatch. */
int relay_fd(const struct relay *relay);
void relay_dispatch(struct relay *relay);
