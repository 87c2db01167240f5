/* SPDX-License-Identifier: MIT */
/* IP addresses, subnets and their conversions. */
#include "address.h"

#include <arpa/inet.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>

struct in6_addr ip_from_v4(in_addr_t network_order)
{
	return (struct in6_addr){ .s6_addr32 = { 0, 0, htonl(0xffff), network_order } };
}

struct in6_addr ip_from_bytes(int family, const void *bytes)
{
	struct in6_addr ip = ip_from_v4(0);

	if (family == AF_INET)
		memcpy(&ip.s6_addr32[3], bytes, sizeof(in_addr_t));
	else
		memcpy(&ip, bytes, sizeof(ip));
	return ip;
}

struct in6_addr ip_any(bool v4)
{
	return v4 ? ip_from_v4(htonl(INADDR_ANY)) : in6addr_any;
}

struct in6_addr ip_loopback(bool v4)
{
	return v4 ? ip_from_v4(htonl(INADDR_LOOPBACK)) : in6addr_loopback;
}

struct in6_addr ip_far(bool v4)
{
	if (v4)
		return ip_from_v4(htonl(0xcb007101));			 /* 203.0.113.1 */
	return (struct in6_addr){ .s6_addr = { 0x3f, 0xff, [15] = 1 } }; /* 3fff::1 */
}

bool ip_equal(const struct in6_addr *a, const struct in6_addr *b)
{
	return memcmp(a->s6_addr, b->s6_addr, sizeof(a->s6_addr)) == 0;
}

bool ip_is_v4(const struct in6_addr *ip)
{
	return IN6_IS_ADDR_V4MAPPED(ip);
}

bool ip_is_any(const struct in6_addr *ip)
{
	return ip_is_v4(ip) ? ip->s6_addr32[3] == 0 : IN6_IS_ADDR_UNSPECIFIED(ip);
}

bool ip_is_loopback(const struct in6_addr *ip)
{
	return ip_is_v4(ip) ? ip->s6_addr[12] == IN_LOOPBACKNET : IN6_IS_ADDR_LOOPBACK(ip);
}

bool ip_is_scoped(const struct in6_addr *ip)
{
	if (ip_is_any(ip) || ip_is_loopback(ip))
		return true;
	if (ip_is_v4(ip))
		return IN_MULTICAST(ntohl(ip->s6_addr32[3])) ||
		       ip->s6_addr32[3] == INADDR_BROADCAST;
	/*
	 * A sit device would turn the IPv4-compatible ::127.0.0.1 into 127.0.0.1. musl's
	 * IN6_IS_ADDR_V4COMPAT misses every address that ends in 0 or 1.
	 */
	bool v4_compatible =
		ip->s6_addr32[0] == 0 && ip->s6_addr32[1] == 0 && ip->s6_addr32[2] == 0;

	return IN6_IS_ADDR_LINKLOCAL(ip) || IN6_IS_ADDR_MULTICAST(ip) || v4_compatible;
}

bool ip_is_routable(const struct in6_addr *ip)
{
	const struct in6_addr embedded = ip_from_v4(ip->s6_addr32[3]);

	/* An address with a prefix of NAT64's stands for an IPv4 one. */
	if (ip->s6_addr32[0] == htonl(0x0064ff9b))
		ip = &embedded;

	const uint8_t *bytes = ip_bytes(ip);

	/* 0.0.0.0/8 and ::/8 are reserved. The latter has :: and ::1. */
	if (bytes[0] == 0)
		return false;
	if (!ip_is_v4(ip))
		return !IN6_IS_ADDR_MULTICAST(ip) && !IN6_IS_ADDR_LINKLOCAL(ip);

	bool link_local = bytes[0] == 169 && bytes[1] == 254;
	bool multicast_or_reserved = bytes[0] >= 224;

	return !ip_is_loopback(ip) && !link_local && !multicast_or_reserved;
}

bool ip_parse(struct in6_addr *ip, const char *text)
{
	struct in_addr v4;

	if (inet_pton(AF_INET, text, &v4) != 1)
		return inet_pton(AF_INET6, text, ip) == 1;
	*ip = ip_from_v4(v4.s_addr);
	return true;
}

struct address_text ip_format(const struct in6_addr *ip)
{
	struct address_text out;

	inet_ntop(ip_family(ip), ip_bytes(ip), out.text, sizeof(out.text));
	return out;
}

int ip_family(const struct in6_addr *ip)
{
	return ip_is_v4(ip) ? AF_INET : AF_INET6;
}

size_t ip_size(const struct in6_addr *ip)
{
	return ip_is_v4(ip) ? sizeof(in_addr_t) : sizeof(*ip);
}

const void *ip_bytes(const struct in6_addr *ip)
{
	return ip->s6_addr + sizeof(*ip) - ip_size(ip);
}

struct in6_addr subnet_first(const struct subnet *subnet)
{
	struct in6_addr ip = subnet->ip;

	for (unsigned bit = subnet->bits; bit < 128; bit++)
		ip.s6_addr[bit / 8] &= ~(0x80 >> bit % 8);
	return ip;
}

struct in6_addr subnet_last(const struct subnet *subnet)
{
	struct in6_addr ip = subnet->ip;

	for (unsigned bit = subnet->bits; bit < 128; bit++)
		ip.s6_addr[bit / 8] |= 0x80 >> bit % 8;
	return ip;
}

bool subnet_contains(const struct subnet *subnet, const struct in6_addr *ip)
{
	unsigned whole = subnet->bits / 8, rest = subnet->bits % 8;

	if (ip_is_v4(ip) != ip_is_v4(&subnet->ip) ||
	    memcmp(ip->s6_addr, subnet->ip.s6_addr, whole) != 0)
		return false;
	return rest == 0 || (ip->s6_addr[whole] ^ subnet->ip.s6_addr[whole]) >> (8 - rest) == 0;
}

bool address_equal(const struct address *a, const struct address *b)
{
	return a->port == b->port && ip_equal(&a->ip, &b->ip);
}

bool address_from_sockaddr(struct address *address, const struct sockaddr *sockaddr)
{
	const struct sockaddr_in *in = (const void *)sockaddr;
	const struct sockaddr_in6 *in6 = (const void *)sockaddr;

	if (!sockaddr)
		return false;
	switch (sockaddr->sa_family) {
	case AF_INET:
		address->ip = ip_from_v4(in->sin_addr.s_addr);
		address->port = ntohs(in->sin_port);
		return true;
	case AF_INET6:
		address->ip = in6->sin6_addr;
		address->port = ntohs(in6->sin6_port);
		return true;
	default:
		return false;
	}
}

bool address_from_raw(struct address *address, const struct raw_address *raw, int domain)
{
	/* The kernel still takes RFC 2133's sockaddr_in6, which ends before the scope id. */
	size_t shortest =
		domain == AF_INET ? sizeof(raw->in) : offsetof(struct sockaddr_in6, sin6_scope_id);

	if (raw->any.sa_family != domain || raw->length < shortest)
		return false;
	return address_from_sockaddr(address, &raw->any);
}

struct raw_address address_to_raw(const struct address *address, int domain)
{
	if (domain == AF_INET)
		return (struct raw_address){
			.in = { .sin_family = AF_INET,
				.sin_port = htons(address->port),
				.sin_addr.s_addr = address->ip.s6_addr32[3] },
			.length = sizeof(struct sockaddr_in),
		};
	return (struct raw_address){
		.in6 = { .sin6_family = AF_INET6,
			 .sin6_port = htons(address->port),
			 .sin6_addr = address->ip },
		.length = sizeof(struct sockaddr_in6),
	};
}

struct address address_from_endpoint(const struct b4ns_endpoint *endpoint)
{
	struct address address = { .port = endpoint->port };

	memcpy(&address.ip, endpoint->ip, sizeof(endpoint->ip));
	return address;
}

struct b4ns_endpoint address_to_endpoint(const struct address *address)
{
	struct b4ns_endpoint endpoint = { .port = address->port };

	memcpy(endpoint.ip, &address->ip, sizeof(endpoint.ip));
	return endpoint;
}

struct address_text address_format(const struct address *address)
{
	struct address_text out;
	char ip[INET6_ADDRSTRLEN];
	bool v4 = ip_is_v4(&address->ip);

	inet_ntop(ip_family(&address->ip), ip_bytes(&address->ip), ip, sizeof(ip));
	snprintf(out.text, sizeof(out.text), v4 ? "%s:%hu" : "[%s]:%hu", ip, address->port);
	return out;
}
