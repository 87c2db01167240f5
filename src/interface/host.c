/* SPDX-License-Identifier: MIT */
/* Reads the host's addresses and routes. */
#include "host.h"

#include <ifaddrs.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/routing.h"
#include "changes.h"

static int read_default_route(const struct nlmsghdr *message, void *data)
{
	struct host_network *host = data;
	const struct rtmsg *route = mnl_nlmsg_get_payload(message);
	const struct nlattr *link = netlink_find(message, sizeof(*route), RTA_OIF);
	const struct nlattr *gateway = netlink_find(message, sizeof(*route), RTA_GATEWAY);
	const struct in6_addr source =
		netlink_get_ip(netlink_find(message, sizeof(*route), RTA_PREFSRC));
	const bool v4 = route->rtm_family == AF_INET;

	if (route->rtm_type != RTN_UNICAST || !link)
		return MNL_CB_OK;
	host->routes[host->route_count++] = (struct host_route){
		.to = subnet_everything(v4),
		.gateway = netlink_get_ip(gateway),
	};
	if (ip_is_routable(&source))
		host->primary[v4] = source;
	if (!*host->name)
		if_indextoname(mnl_attr_get_u32(link), host->name);
	return MNL_CB_OK;
}

/* Returns whether the host has a route there, which is then taken for its default route. */
static int follow_route_to(int netlink, struct host_network *host, struct in6_addr far)
{
	const size_t before = host->route_count;
	union netlink_request request;
	struct rtmsg *route = netlink_begin(&request, RTM_GETROUTE, 0, sizeof(*route));

	route->rtm_family = ip_family(&far);
	route->rtm_dst_len = 8 * ip_size(&far);
	netlink_put_ip(&request.header, RTA_DST, &far);

	int r = netlink_ask(netlink, &request, read_default_route, host);

	if (r < 0 && !routing_error_is_unreachable(r))
		return r;
	return host->route_count > before;
}

/* A lookup also finds a VPN's way out, which may be in another table or in two halves. */
static int find_default_route(int netlink, struct host_network *host, bool v4)
{
	struct in6_addr first_global;
	int r = follow_route_to(netlink, host, ip_far(v4));

	if (r != 0)
		return r;
	/* That address is for documentation, and a host may have null routes for all such. */
	ip_parse(&first_global, v4 ? "1.0.0.0" : "2000::");
	return follow_route_to(netlink, host, first_global);
}

static bool has_address(const struct host_network *host, const struct in6_addr *ip)
{
	for (size_t i = 0; i < host->address_count; i++)
		if (ip_equal(&host->addresses[i].ip, ip))
			return true;
	return false;
}

static bool is_primary(const struct host_network *host, const struct in6_addr *ip)
{
	return ip_equal(ip, &host->primary[ip_is_v4(ip)]);
}

static bool is_copied(const struct host_network *host, const struct ifaddrs *entry,
		      const struct in6_addr *ip)
{
	if (has_address(host, ip))
		return false;
	if (is_primary(host, ip))
		return true;
	if ((entry->ifa_flags & (IFF_UP | IFF_LOOPBACK)) != IFF_UP)
		return false;
	/* Each link has one of these, and a host of containers has many links. */
	if (IN6_IS_ADDR_LINKLOCAL(ip))
		return *host->name ? strcmp(entry->ifa_name, host->name) == 0
				   : !host->address_count ||
					     ip_is_v4(&host->addresses[host->address_count - 1].ip);
	return ip_is_routable(ip) || (ip_is_v4(ip) && !ip_is_scoped(ip));
}

/* Room is kept for each family's primary address. */
static bool has_room(const struct host_network *host, const struct in6_addr *ip)
{
	size_t kept = 0;

	for (int v4 = 0; v4 < 2; v4++)
		kept += !ip_is_any(&host->primary[v4]) && !has_address(host, &host->primary[v4]);
	return is_primary(host, ip) || host->address_count + kept < INTERFACE_ADDRESSES_MAX;
}

static void add_address(struct host_network *host, const struct ifaddrs *entry)
{
	struct address address, mask;

	if (!address_from_sockaddr(&address, entry->ifa_addr) ||
	    !address_from_sockaddr(&mask, entry->ifa_netmask) ||
	    !is_copied(host, entry, &address.ip) || !has_room(host, &address.ip))
		return;

	const bool v4 = ip_is_v4(&address.ip);
	struct subnet *copy = &host->addresses[host->address_count++];

	*copy = subnet_everything(v4);
	copy->ip = address.ip;
	for (size_t i = copy->bits / 8; i < sizeof(mask.ip); i++)
		copy->bits += __builtin_popcount(mask.ip.s6_addr[i]);
	if (ip_is_any(&host->primary[v4]) && ip_is_routable(&address.ip))
		host->primary[v4] = address.ip;
}

static int read_addresses(struct host_network *host)
{
	struct ifaddrs *list;

	if (getifaddrs(&list) < 0)
		return -errno;
	for (const struct ifaddrs *entry = list; entry; entry = entry->ifa_next)
		add_address(host, entry);
	freeifaddrs(list);
	/* The source of a route can go away between the lookup and the list. */
	for (int v4 = 0; v4 < 2; v4++)
		if (!has_address(host, &host->primary[v4]))
			host->primary[v4] = in6addr_any;
	return 0;
}

static bool is_implied(const struct host_network *host, const struct subnet *to)
{
	for (size_t i = 0; i < host->address_count; i++)
		if (host->addresses[i].bits <= to->bits &&
		    subnet_contains(&host->addresses[i], &to->ip))
			return true;
	return false;
}

static int add_route(const struct nlmsghdr *message, void *data)
{
	struct host_network *host = data;
	const struct rtmsg *route = mnl_nlmsg_get_payload(message);
	const struct nlattr *destination = netlink_find(message, sizeof(*route), RTA_DST);
	struct subnet to = subnet_everything(route->rtm_family == AF_INET);

	to.ip = netlink_get_ip(destination);
	to.bits += route->rtm_dst_len;
	if (host->route_count == INTERFACE_ROUTES_MAX)
		return MNL_CB_STOP;
	if (route->rtm_type == RTN_UNICAST && ip_is_routable(&to.ip) && !is_implied(host, &to))
		host->routes[host->route_count++].to = to;
	return MNL_CB_OK;
}

static int read_routes(int netlink, struct host_network *host, bool v4)
{
	union netlink_request request;
	struct rtmsg *filter = netlink_begin(&request, RTM_GETROUTE, NLM_F_DUMP, sizeof(*filter));

	/* Without an address, nothing could use them, and the kernel may lack the family. */
	if (ip_is_any(&host->primary[v4]) || host->route_count == INTERFACE_ROUTES_MAX)
		return 0;
	filter->rtm_family = v4 ? AF_INET : AF_INET6;
	return netlink_ask(netlink, &request, add_route, host);
}

int host_network_read(struct host_network *host)
{
	cleanup_close int netlink = netlink_open(NETLINK_ROUTE, 0);
	int has_default[2];

	memset(host, 0, sizeof(*host));
	if (netlink < 0)
		return netlink;
	/* IPv4 comes first, and so names the interface. */
	for (int v4 = 1; v4 >= 0; v4--) {
		has_default[v4] = find_default_route(netlink, host, v4);
		if (has_default[v4] < 0)
			return has_default[v4];
	}

	int r = read_addresses(host);

	for (int v4 = 1; r == 0 && v4 >= 0; v4--)
		if (!has_default[v4])
			r = read_routes(netlink, host, v4);
	return r;
}
