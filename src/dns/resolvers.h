/* SPDX-License-Identifier: MIT */
/* The name servers that a program on this machine would ask. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <sys/stat.h>

#define DNS_PORT 53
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
	char name[INET6_ADDRSTRLEN];
};

/*
 * First come those that glibc asks: at least one, as none means 127.0.0.1. The rest
 * are on lines that only other resolvers read: indented, or with CR or a comment attached.
 */
struct resolvers {
	struct resolver list[RESOLVERS_LISTED];
	size_t count, glibc_count;
};

/* Reads /etc/resolv.conf, and warns of what it cannot use. */
void resolvers_read(struct resolvers *resolvers);

/* The same with no warnings, under a container's root, whose file is untrusted, or AT_FDCWD. */
void resolvers_read_under(struct resolvers *resolvers, int root);

/* Whether /etc/resolv.conf differs from *last, which is then updated. It costs one stat. */
bool resolvers_changed(struct stat *last);

/* These two compare the addresses alone, without an interface. */
bool resolvers_have(const struct resolvers *resolvers, const char *name);
bool resolvers_equal(const struct resolvers *a, const struct resolvers *b);
