/* SPDX-License-Identifier: MIT */
/* An address and a port from a trace. IPv4 is kept in its mapped form, which the policy takes too.
 */
#pragma once

#include <arpa/inet.h>
#include <stdbool.h>
#include <stdio.h>

struct endpoint {
	struct in6_addr ip;
	uint16_t port;
	bool known;
};

struct label {
	char text[64];
};

static inline struct endpoint endpoint_of(const char *address, int64_t port)
{
	struct endpoint e = { { .s6_addr = { [10] = 0xff, 0xff } }, (uint16_t)port };

	e.known = inet_pton(AF_INET, address, &e.ip.s6_addr[12]) ||
		  inet_pton(AF_INET6, address, &e.ip);
	return e;
}

static inline struct endpoint endpoint_any(bool v4, uint16_t port)
{
	return endpoint_of(v4 ? "0.0.0.0" : "::", port);
}

static inline bool endpoint_is_v4(const struct endpoint *e)
{
	return IN6_IS_ADDR_V4MAPPED(&e->ip);
}

static inline bool endpoint_is_any(const struct endpoint *e)
{
	return endpoint_is_v4(e) ? !e->ip.s6_addr32[3] : IN6_IS_ADDR_UNSPECIFIED(&e->ip);
}

static inline bool endpoint_is_loopback(const struct endpoint *e)
{
	return endpoint_is_v4(e) ? e->ip.s6_addr[12] == IN_LOOPBACKNET
				 : IN6_IS_ADDR_LOOPBACK(&e->ip);
}

static inline struct sockaddr_in6 endpoint_raw(const struct endpoint *e)
{
	return (struct sockaddr_in6){ AF_INET6, htons(e->port), .sin6_addr = e->ip };
}

static inline struct label endpoint_label(const struct endpoint *e)
{
	bool v4 = endpoint_is_v4(e);
	char ip[INET6_ADDRSTRLEN];
	struct label label;

	inet_ntop(v4 ? AF_INET : AF_INET6, &e->ip.s6_addr[v4 ? 12 : 0], ip, sizeof(ip));
	snprintf(label.text, sizeof(label.text), v4 ? "%s:%u" : "[%s]:%u", ip, e->port);
	return label;
}
