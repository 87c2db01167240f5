/* SPDX-License-Identifier: MIT */
#include "source.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <string.h>

#include "base/sock.h"

static bool read_sources(struct sources *sources)
{
	struct ifaddrs *list;

	memset(sources->ip, 0, sizeof(sources->ip));
	if (getifaddrs(&list) < 0)
		return false;
	for (const struct ifaddrs *entry = list; entry; entry = entry->ifa_next) {
		int family = entry->ifa_addr ? entry->ifa_addr->sa_family : AF_UNSPEC;
		struct in6_addr ip = in6addr_any;

		if (family == AF_INET)
			ip = ip_from_v4(((const struct sockaddr_in *)(void *)entry->ifa_addr)
						->sin_addr.s_addr);
		else if (family == AF_INET6)
			ip = ((const struct sockaddr_in6 *)(void *)entry->ifa_addr)->sin6_addr;
		if ((entry->ifa_flags & IFF_UP) && !ip_is_scoped(&ip) &&
		    ip_is_any(&sources->ip[ip_is_v4(&ip)]))
			sources->ip[ip_is_v4(&ip)] = ip;
	}
	freeifaddrs(list);
	return true;
}

const struct in6_addr *sources_get(struct sources *sources, bool v4)
{
	time_t now = time(NULL);

	if (now != sources->read_at && read_sources(sources))
		sources->read_at = now;
	return ip_is_any(&sources->ip[v4]) ? NULL : &sources->ip[v4];
}

int source_bind(int sock, int domain, const struct address *source)
{
	if (source->port && sock_bind(sock, source, domain) == 0)
		return 0;
	if (ip_is_any(&source->ip))
		return 0;

	/* bind would take a port for itself alone, where connect shares one between peers. */
	int had = sock_get(sock, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT);
	sock_set(sock, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1);

	int r = sock_bind(sock, &(struct address){ source->ip }, domain);
	sock_set(sock, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, had > 0);
	return r;
}
