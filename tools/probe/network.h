/* SPDX-License-Identifier: MIT */
/* What the kernel says of the network that we are in: addresses, routes and neighbours. */
#pragma once

#include <net/ethernet.h>
#include <stdbool.h>

#include "b4ns.h"

#define NETWORK_ADDRESSES_MAX 256

/* The addresses by which others can reach the container. */
struct network {
	struct interface_address {
		struct b4ns_endpoint ip, prefix;
		unsigned bits; /* of the prefix, out of 128 */
		uint8_t mac[ETH_ALEN];
	} addresses[NETWORK_ADDRESSES_MAX];
	size_t count;
};

struct route {
	struct b4ns_endpoint source;
	uint32_t interface;
};

/* A socket that is readable after a change of links, addresses, routes or, if asked, MACs. */
int network_watch(bool neighbour_table);
int network_read(struct network *network);

/* Whether the address is in one of the container's prefixes, and is not its own. */
bool network_adjoins(const struct network *network, const struct b4ns_endpoint *other);

/* The route of a TCP connection. False unless it leads straight to another machine on a link. */
bool network_route(const struct b4ns_endpoint *to, struct route *route);
bool network_resolves(const struct route *route, const struct b4ns_endpoint *to,
		      const uint8_t mac[ETH_ALEN]);
