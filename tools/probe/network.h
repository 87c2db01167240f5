/* SPDX-License-Identifier: MIT */
/* The addresses of the network namespace that the probe has entered, and its routes to peers. */
#pragma once

#include "engine/route.h"

#define NETWORK_ADDRESSES_MAX 256

struct interface_address {
	struct in6_addr ip;
	struct subnet subnet;
	uint8_t mac[ETH_ALEN];
};

/* The addresses at which others can reach the container. */
struct network {
	struct interface_address addresses[NETWORK_ADDRESSES_MAX];
	size_t count;
};

/* -EINTR if the addresses changed meanwhile. */
int network_read(struct network *network);

/* Whether the address is in one of the container's subnets, and is not its own. */
bool network_is_adjacent(const struct network *network, const struct in6_addr *ip);

/* Finds the route of a TCP connection. False unless it reaches `to` without a router. */
bool network_route_on_link(const struct address *to, struct route *route);

/* Whether the kernel's neighbour table has this MAC address for `ip`. */
bool network_resolves_to(const struct route *route, const struct in6_addr *ip,
			 const uint8_t mac[ETH_ALEN]);
