/* SPDX-License-Identifier: MIT */
#include "resolvers.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>

#include "cleanup.h"
#include "log.h"

#define RESOLV_CONF "/etc/resolv.conf"
#define BLANKS " \t\r\n"

static bool parse_address(struct resolver *resolver, const char *text)
{
	const struct addrinfo hints = { .ai_flags = AI_NUMERICHOST | AI_NUMERICSERV,
					.ai_socktype = SOCK_DGRAM };
	struct addrinfo *found;

	if (getaddrinfo(text, "53", &hints, &found) != 0)
		return false;
	*resolver = (struct resolver){ .length = found->ai_addrlen };
	memcpy(&resolver->address, found->ai_addr, found->ai_addrlen);
	freeaddrinfo(found);
	return true;
}

/* Rewrites the address as the one that the kernel would really send to. */
static void normalise(struct resolver *resolver)
{
	struct sockaddr_in *in = &resolver->address.in;
	struct in6_addr *in6 = &resolver->address.in6.sin6_addr;

	if (in->sin_family == AF_INET6 && IN6_IS_ADDR_V4MAPPED(in6)) {
		struct in_addr mapped = { in6->s6_addr32[3] };

		*in = (struct sockaddr_in){ AF_INET, in->sin_port, mapped };
		resolver->length = sizeof(*in);
	}
	if (in->sin_family == AF_INET) {
		if (in->sin_addr.s_addr == htonl(INADDR_ANY))
			in->sin_addr.s_addr = htonl(INADDR_LOOPBACK);
		resolver->loopback = ntohl(in->sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
		inet_ntop(AF_INET, &in->sin_addr, resolver->name, sizeof(resolver->name));
	} else {
		if (IN6_IS_ADDR_UNSPECIFIED(in6))
			*in6 = in6addr_loopback;
		resolver->loopback = IN6_IS_ADDR_LOOPBACK(in6);
		inet_ntop(AF_INET6, in6, resolver->name, sizeof(resolver->name));
	}
}

/* Returns whether text is an address, and so uses up one of the C library's three places. */
static bool add(struct resolvers *resolvers, const char *text)
{
	struct resolver resolver;

	if (!parse_address(&resolver, text))
		return false;
	normalise(&resolver);
	/* A link-local address needs its interface, and a container has none of the host's. */
	if (resolver.address.any.sa_family == AF_INET6 &&
	    IN6_IS_ADDR_LINKLOCAL(&resolver.address.in6.sin6_addr))
		return true;
	for (size_t i = 0; i < resolvers->count; i++)
		if (!strcmp(resolvers->list[i].name, resolver.name))
			return true;
	resolvers->list[resolvers->count++] = resolver;
	return true;
}

/* The argument of a nameserver line, without a %zone, or NULL for any other line. */
static const char *nameserver_of(char *line)
{
	line[strcspn(line, "#;%")] = '\0';

	const char *keyword = strtok_r(line, BLANKS, &line);

	if (!keyword || strcasecmp(keyword, "nameserver") != 0)
		return NULL;
	return strtok_r(NULL, BLANKS, &line) ?: "";
}

void resolvers_read(struct resolvers *resolvers)
{
	FILE *file = fopen(RESOLV_CONF, "re");
	cleanup_free char *line = NULL;
	size_t size = 0, listed = 0;

	resolvers->count = 0;
	if (!file && errno != ENOENT)
		log_warning("cannot read " RESOLV_CONF ": %m");
	for (unsigned n = 1; file && listed < RESOLVERS_MAX && getline(&line, &size, file) > 0;
	     n++) {
		const char *text = nameserver_of(line);

		if (text && add(resolvers, text))
			listed++;
		else if (text)
			log_warning(RESOLV_CONF ":%u: skipping '%s', which is no usable IP address",
				    n, text);
	}
	if (file)
		fclose(file);
	if (!listed)
		add(resolvers, "127.0.0.1");
	else if (!resolvers->count)
		log_warning("names will not resolve: link-local name servers cannot be relayed, so "
			    "add another to " RESOLV_CONF);
}
