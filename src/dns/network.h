/* SPDX-License-Identifier: MIT */
/* Sets up a network namespace that has only loopback, so that names resolve as on the host. */
#pragma once

#include "b4ns.h"
#include "relay/resolvers.h"

/* The families in which the host has an address that could reach the outside. */
struct families {
	bool ipv4, ipv6;
};

/* Call this one in the host's namespace, and all the others in the container's. */
int network_families(struct families *families, struct b4ns_error *error);

/*
 * For a namespace without an interface. Adds an address in each family, since AI_ADDRCONFIG drops a
 * family that has only loopback's. netlink is an rtnetlink socket.
 */
int network_add_placeholders(int netlink, struct families families);

/* For a namespace of our own making: loopback, the placeholders and a default route. */
int network_configure(int netlink, struct families families);

/* Opens up to RELAY_SOCKETS_MAX sockets for the relay, and returns how many. Logs what fails. */
size_t network_listen(int netlink, const struct resolvers *resolvers, int *sockets);
