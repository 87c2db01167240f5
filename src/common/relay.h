/* SPDX-License-Identifier: MIT */
/*
 * The DNS relay. It listens inside a container at the addresses of the host's
 * resolvers, so the host's resolv.conf works there unchanged. What arrives at
 * one address goes to that resolver's port 53: a client chooses no destination.
 */
#pragma once

#include "resolvers.h"

#define RELAY_SOCKETS_MAX (2 * RESOLVERS_MAX)

struct relay;

/* Inside the container: returns a SOCK_DGRAM or SOCK_STREAM socket for relay_add. */
int relay_listen(const struct resolver *resolver, int type);

/* The rest is for the worker. None of it waits. */
int relay_new(struct relay **result);
void relay_free(struct relay *relay);

/* Serves sock (consumed), which came from relay_listen before the container's code ran. */
int relay_add(struct relay *relay, int sock);

/* Whenever this descriptor is readable, dispatch. */
int relay_fd(const struct relay *relay);
void relay_dispatch(struct relay *relay);
