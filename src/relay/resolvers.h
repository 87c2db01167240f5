/* SPDX-License-Identifier: MIT */
/* The name servers in a resolv.conf, as glibc and other resolver libraries read it. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

#include "base/address.h"

#define RESOLVERS_MAX 3 /* as in the C library */
#define RESOLVERS_LISTED (2 * RESOLVERS_MAX)

struct resolver {
	union {
		struct sockaddr any;
		struct sockaddr_in in;
		struct sockaddr_in6 in6;
	} address; /* with port 53, and the interface if it is link-local */
	socklen_t length;
	bool loopback;
	char name[INET6_ADDRSTRLEN]; /* the address, for messages */
};

/*
 * The first glibc_count are those that glibc asks: at least one, as none means 127.0.0.1. The rest
 * are on lines that only other libraries accept: indented, or with a CR or a comment attached.
 */
struct resolvers {
	struct resolver list[RESOLVERS_LISTED];
	size_t count, glibc_count;
};

/* Reads /etc/resolv.conf, and warns of what it cannot use. */
void resolvers_read(struct resolvers *resolvers);

/* The same without warnings. root is AT_FDCWD, or a container's root, whose file is untrusted. */
void resolvers_read_under(struct resolvers *resolvers, int root);

/* Whether /etc/resolv.conf differs from *last, which is then updated. It costs one stat. */
bool resolvers_changed(struct stat *last);

struct in6_addr resolver_ip(const struct resolver *resolver);
/* Compares the interfaces too. */
bool resolver_equal(const struct resolver *a, const struct resolver *b);

/* These compare IP addresses alone. */
bool resolver_is_at(const struct resolver *resolver, const struct in6_addr *ip);
bool resolvers_have(const struct resolvers *resolvers, const struct in6_addr *ip);
bool resolvers_equal(const struct resolvers *a, const struct resolvers *b);
