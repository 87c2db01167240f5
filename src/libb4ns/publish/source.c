/* SPDX-License-Identifier: MIT */
/* The host's own addresses, and binding to one without taking a port. */
#include "source.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <string.h>

#include "base/sock.h"

/* :: for an entry that has no IP address. */
static struct in6_addr ip_of(const struct ifaddrs *entry)
{
	const void *address = entry->ifa_addr;

	if (address && entry->ifa_addr->sa_family == AF_INET)
		return ip_from_v4(((const struct sockaddr_in *)address)->sin_addr.s_addr);
	if (address && entry->ifa_addr->sa_family == AF_INET6)
		return ((const struct sockaddr_in6 *)address)->sin6_addr;
	return in6addr_any;
}

/* Takes the first usable address of each family. */
static bool read_addresses(struct host_addresses *cache)
{
	struct ifaddrs *list;

	memset(cache->ip, 0, sizeof(cache->ip));
	if (getifaddrs(&list) < 0)
		return false;
	for (const struct ifaddrs *entry = list; entry; entry = entry->ifa_next) {
		const struct in6_addr ip = ip_of(entry);
		struct in6_addr *slot = &cache->ip[ip_is_v4(&ip)];

		if ((entry->ifa_flags & IFF_UP) && !ip_is_scoped(&ip) && ip_is_any(slot))
			*slot = ip;
	}
	freeifaddrs(list);
	return true;
}

const struct in6_addr *host_addresses_get(struct host_addresses *cache, bool v4)
{
	time_t now = time(NULL);

	if (now != cache->read_at && read_addresses(cache))
		cache->read_at = now;
	return ip_is_any(&cache->ip[v4]) ? NULL : &cache->ip[v4];
}

int source_bind(int sock, int domain, const struct address *source)
{
	if (source->port && sock_bind(sock, source, domain) == 0)
		return 0;
	if (ip_is_any(&source->ip))
		return 0;

	/* bind would take a port for itself alone, where connect shares one between peers. */
	bool was_set = sock_get(sock, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT) > 0;
	sock_set(sock, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1);

	int r = sock_bind(sock, &(struct address){ .ip = source->ip }, domain);
	sock_set(sock, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, was_set);
	return r;
}
