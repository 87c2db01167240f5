/* SPDX-License-Identifier: MIT */
/* Choosing and binding the source address of a connection that is made on the host. */
#pragma once

#include <time.h>

#include "base/address.h"

/* A cache, which starts as all zero. */
struct host_addresses {
	time_t read_at;
	struct in6_addr ip[2]; /* IPv6 and IPv4; all zero for none */
};

/*
 * An address of the host other than loopback, or NULL if it has none in that family. The answer
 * may be a second old. Servers such as Redis trust whoever comes from 127.0.0.1, so another
 * container's connection over the host's loopback must come from such an address.
 */
const struct in6_addr *host_addresses_get(struct host_addresses *cache, bool v4);

/* Binds to the source's address and, if it is free, its port. Otherwise connect picks a port. */
int source_bind(int sock, int domain, const struct address *source);
