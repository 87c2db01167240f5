/* SPDX-License-Identifier: MIT */
/* Where a network namespace would send a packet. `netlink` is an rtnetlink socket made there. */
#pragma once

#include <net/ethernet.h>

#include "base/address.h"

struct route {
	int type; /* an RTN_ type; RTN_UNREACHABLE also for no route, "prohibit" and "blackhole" */
	int link; /* the outgoing interface's index */
	bool on_link;		 /* there is no router on the way, of either family */
	struct in6_addr gateway; /* all zero unless there is one of the same family */
	struct in6_addr source;	 /* all zero if there is none */
};

/* An entry of the kernel's neighbour table, which ARP and neighbour discovery fill. */
struct next_hop {
	uint16_t state; /* a NUD_ state */
	bool has_mac;	/* the kernel reports one only if it would use it */
	uint8_t mac[ETH_ALEN];
};

/* type is SOCK_STREAM or SOCK_DGRAM. */
int route_get(int netlink, const struct address *to, int type, struct route *route);

/* For the route to `ip`. The state is NUD_NONE if there is no entry, or it cannot be read. */
struct next_hop route_next_hop(int netlink, const struct route *route, const struct in6_addr *ip);
