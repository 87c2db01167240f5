/* SPDX-License-Identifier: MIT */
/* The address in a struct b4ns_endpoint: 16 bytes, with IPv4 in its mapped form. */
#pragma once

#include <arpa/inet.h>
#include <stdbool.h>
#include <string.h>

#include "b4ns.h"

#define IP_V4_OFFSET 12

struct ip_text {
	char text[INET6_ADDRSTRLEN];
};

static inline bool endpoint_v4(const struct b4ns_endpoint *e)
{
	return memcmp(e->ip, (const uint8_t[IP_V4_OFFSET]){ [10] = 0xff, 0xff }, IP_V4_OFFSET) == 0;
}

static inline int endpoint_family(const struct b4ns_endpoint *e)
{
	return endpoint_v4(e) ? AF_INET : AF_INET6;
}

/* The address as its own family has it: 4 bytes or 16. */
static inline size_t endpoint_size(const struct b4ns_endpoint *e)
{
	return endpoint_v4(e) ? sizeof(struct in_addr) : sizeof(struct in6_addr);
}

static inline const uint8_t *endpoint_bytes(const struct b4ns_endpoint *e)
{
	return e->ip + sizeof(e->ip) - endpoint_size(e);
}

static inline struct b4ns_endpoint endpoint_make(int family, const void *bytes, uint16_t port)
{
	struct b4ns_endpoint e = { { [10] = 0xff, 0xff }, port };
	size_t offset = family == AF_INET ? IP_V4_OFFSET : 0;

	memcpy(e.ip + offset, bytes, sizeof(e.ip) - offset);
	return e;
}

static inline bool endpoint_same_ip(const struct b4ns_endpoint *a, const struct b4ns_endpoint *b)
{
	return memcmp(a->ip, b->ip, sizeof(a->ip)) == 0;
}

static inline bool endpoint_same(const struct b4ns_endpoint *a, const struct b4ns_endpoint *b)
{
	return endpoint_same_ip(a, b) && a->port == b->port;
}

static inline bool endpoint_wildcard(const struct b4ns_endpoint *e)
{
	return memcmp(endpoint_bytes(e), &in6addr_any, endpoint_size(e)) == 0;
}

/* Whether it names one machine to others: no wildcard, loopback, link-local or group address. */
static inline bool endpoint_routable(const struct b4ns_endpoint *e)
{
	const uint8_t *b = endpoint_bytes(e);

	if (endpoint_v4(e))
		return b[0] != 0 && b[0] != IN_LOOPBACKNET && b[0] < 224 &&
		       !(b[0] == 169 && b[1] == 254);
	return b[0] != 0 && b[0] != 0xff && !(b[0] == 0xfe && (b[1] & 0xc0) == 0x80);
}

static inline struct ip_text endpoint_ip_text(const struct b4ns_endpoint *e)
{
	struct ip_text ip;

	inet_ntop(endpoint_family(e), endpoint_bytes(e), ip.text, sizeof(ip.text));
	return ip;
}

static inline bool endpoint_parse_ip(struct b4ns_endpoint *e, const char *text)
{
	*e = endpoint_make(AF_INET, &in6addr_any, 0);
	return inet_pton(AF_INET, text, e->ip + IP_V4_OFFSET) || inet_pton(AF_INET6, text, e->ip);
}
