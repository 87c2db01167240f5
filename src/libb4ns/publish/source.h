/* SPDX-License-Identifier: MIT */
/*
 * The source address for a neighbour's connection over the host's loopback.
 * Servers such as Redis trust whoever comes from 127.0.0.1, so it must be
 * another address of the host.
 */
#pragma once

#include <time.h>

#include "base/address.h"

struct sources {
	time_t read_at;
	struct in6_addr ip[2]; /* IPv6 and IPv4; all zero for none */
};

/* NULL if the host has none in that family. The answer may be a second old. */
const struct in6_addr *sources_get(struct sources *sources, bool v4);

/* Binds to the source and, if it is free, the port; otherwise connect picks one. */
int source_bind(int sock, int domain, const struct address *source);
