/* SPDX-License-Identifier: MIT */
/*
 * One address type for both families. IPv4 is held as IPv4-mapped IPv6, so a
 * mapped address and a plain one are the same value and meet the same rules.
 */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "b4ns.h"

#define DNS_PORT 53
#define IPV4_PREFIX_BITS 96 /* of ::ffff:0:0/96 */
#define LOOPBACK_INDEX 1    /* the interface's, in every network namespace */

struct address {
	struct in6_addr ip;
	uint16_t port; /* host byte order */
};

struct subnet {
	struct in6_addr ip; /* host bits are kept, and ignored when matching */
	unsigned bits;	    /* of 128, for IPv4 too */
};

/* An address as the kernel takes it. */
struct raw_address {
	union {
		struct sockaddr any;
		struct sockaddr_in in;
		struct sockaddr_in6 in6;
		struct sockaddr_un un;
		struct sockaddr_storage storage;
	};
	socklen_t length;
};

struct address_text {
	char text[INET6_ADDRSTRLEN + sizeof("[]:65535")];
};

struct in6_addr ip_from_v4(in_addr_t network_order);
/* From the 4 bytes of AF_INET or the 16 of AF_INET6, which need not be aligned. */
struct in6_addr ip_from_bytes(int family, const void *bytes);
struct in6_addr ip_any(bool v4);
struct in6_addr ip_loopback(bool v4);
/* An address that is set aside for documentation, so that only a default route leads there. */
struct in6_addr ip_far(bool v4);
bool ip_equal(const struct in6_addr *a, const struct in6_addr *b);
bool ip_is_v4(const struct in6_addr *ip);
bool ip_is_any(const struct in6_addr *ip);
bool ip_is_loopback(const struct in6_addr *ip);
/* Whether the address means something else, or nothing, in another network namespace. */
bool ip_is_scoped(const struct in6_addr *ip);
/*
 * Whether it names one machine to others: no wildcard, loopback, link-local or multicast address.
 */
bool ip_is_routable(const struct in6_addr *ip);
bool ip_parse(struct in6_addr *ip, const char *text);
/* Without brackets or a port. */
struct address_text ip_format(const struct in6_addr *ip);

/* AF_INET or AF_INET6, and the address as that family has it: 4 bytes or 16. */
int ip_family(const struct in6_addr *ip);
size_t ip_size(const struct in6_addr *ip);
const void *ip_bytes(const struct in6_addr *ip);

struct in6_addr subnet_first(const struct subnet *subnet);
struct in6_addr subnet_last(const struct subnet *subnet);
/* An IPv6 subnet contains no IPv4 address, not even ::/0. */
bool subnet_contains(const struct subnet *subnet, const struct in6_addr *ip);

bool address_equal(const struct address *a, const struct address *b);
/* False for what a TCP socket of that domain would not take as an address. */
bool address_from_raw(struct address *address, const struct raw_address *raw, int domain);
/* For a whole address from libc, as getifaddrs gives. False for NULL and for other families. */
bool address_from_sockaddr(struct address *address, const struct sockaddr *sockaddr);
/* The address must be IPv4 if the domain is AF_INET. There is no scope id or flow label. */
struct raw_address address_to_raw(const struct address *address, int domain);
/* struct b4ns_endpoint is the public form of the same thing. Convert at the API, and only there. */
struct address address_from_endpoint(const struct b4ns_endpoint *endpoint);
struct b4ns_endpoint address_to_endpoint(const struct address *address);
struct address_text address_format(const struct address *address);
