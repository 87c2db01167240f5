/* SPDX-License-Identifier: MIT */
/* The host's own addresses, and binding to one without taking a port. */
#include "source.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <string.h>

#include "base/sock.h"

/* Takes the first usable address of each family. */
static bool read_addresses(struct host_addresses *cache)
{
	struct ifaddrs *list;

	memset(cache->ip, 0, sizeof(cache->ip));
	if (getifaddrs(&list) < 0)
		return false;
	for (const struct ifaddrs *entry = list; entry; entry = entry->ifa_next) {
		struct address address;

		if (!(entry->ifa_flags & IFF_UP) ||
		    !address_from_sockaddr(&address, entry->ifa_addr))
			continue;

		struct in6_addr *slot = &cache->ip[ip_is_v4(&address.ip)];
		if (ip_is_any(slot) && !ip_is_scoped(&address.ip))
			*slot = address.ip;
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
