/* SPDX-License-Identifier: MIT */
/* The name servers that a program on this machine would ask. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>

#define DNS_PORT 53
#define RESOLVERS_MAX 3 /* as in the C library */

struct resolver {
	union {
		struct sockaddr any;
		struct sockaddr_in in;
		struct sockaddr_in6 in6;
	} address; /* with port 53 */
	socklen_t length;
	bool loopback;
	char name[INET6_ADDRSTRLEN];
};

struct resolvers {
	struct resolver list[RESOLVERS_MAX];
	size_t count;
};

/* Reads /etc/resolv.conf, and warns of what it cannot use. No name server means 127.0.0.1. */
void resolvers_read(struct resolvers *resolvers);

/* The same for a container, given its root. Its file is untrusted, and gets no warnings. */
void resolvers_read_under(struct resolvers *resolvers, int root);
