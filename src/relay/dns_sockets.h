/* SPDX-License-Identifier: MIT */
/* The sockets inside a container on which b4ns-relay takes DNS queries. The worker keeps copies. */
#pragma once

#include "relay_protocol.h"

struct dns_sockets {
	struct dns_socket {
		int sock; /* -1 once it is closed */
		int type;
		struct in6_addr ip;
		uint64_t serial; /* a newer socket has a greater one */
	} slots[RELAY_DNS_SOCKETS_MAX];
	size_t count; /* closed ones included */
	uint64_t next_serial;
};

/*
 * Consumes sock, and returns its slot. If all are in use, it takes the place of the oldest socket
 * whose address is not among those listed.
 */
int dns_sockets_add(struct dns_sockets *all, int sock, const struct resolvers *listed);
void dns_sockets_close(struct dns_sockets *all);

/* Whether it would make a bind to this address fail with EADDRINUSE. */
bool dns_socket_conflicts(const struct dns_socket *socket, const struct address *local, int type);
