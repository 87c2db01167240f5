/* SPDX-License-Identifier: MIT */
/* The container's addresses, followed through two rtnetlink sockets of its namespace. */
#pragma once

#include "policy/policy.h"

#define ADDRESSES_MAX 4096

struct call;

struct addresses {
	int events; /* readable when something has changed */
	int requests;
	struct own_address *list;
	size_t count;
	bool is_current;
	unsigned mirror; /* the index of the link that has the host's addresses, or 0 */
	/* The first IPv6 and IPv4 address on a network of its own; all zero for none. */
	struct in6_addr on_link[2];
};

/* Subscribes `events`. The list is read by the first addresses_get. */
int addresses_subscribe(struct addresses *addresses);
/* Call it when `events` is readable. */
void addresses_changed(struct addresses *addresses);
/* The view is good until the next call. */
int addresses_get(struct addresses *addresses, struct connect_facts *facts);
/* Gives the loopback interface an address of the host, which then counts as mirrored. */
int addresses_mirror(const struct call *call, const struct in6_addr *ip);
void addresses_close(struct addresses *addresses);
