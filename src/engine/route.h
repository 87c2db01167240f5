/* SPDX-License-Identifier: MIT */
/* Where a network namespace would send a packet. */
#pragma once

#include "base/address.h"

struct route {
	int type; /* RTN_; RTN_UNREACHABLE stands for every kind of refusal */
	int link;
	struct in6_addr gateway, source; /* all zero where there is none */
};

/* netlink is an rtnetlink socket of that namespace. type is SOCK_STREAM or SOCK_DGRAM. */
int route_get(int netlink, const struct address *to, int type, struct route *route);

/* Whether packets on the route to `ip` are waiting for the link address of its next hop. */
bool route_is_resolving(int netlink, const struct route *route, const struct in6_addr *ip);
