/* SPDX-License-Identifier: MIT */
/* What an interface copies of the host's network. */
#pragma once

#include <net/if.h>

#include "relay/addresses.h"

#define INTERFACE_ROUTES_MAX 64

struct host_route {
	struct subnet to;
	struct in6_addr gateway; /* or all zero */
};

/* Two that describe the same network have the same bytes. */
struct host_network {
	char name[IF_NAMESIZE]; /* of the interface with the default route, or "" */
	/* IPv6 and IPv4: the source on the default route, or any routable address, or all zero. */
	struct in6_addr primary[2];
	size_t address_count, route_count;
	struct subnet addresses[INTERFACE_ADDRESSES_MAX];
	/* A family's default route. Without one, its routes that no address implies. */
	struct host_route routes[INTERFACE_ROUTES_MAX];
};

/* Reads the caller's network namespace. -EINTR if that changed meanwhile. */
int host_network_read(struct host_network *host);
