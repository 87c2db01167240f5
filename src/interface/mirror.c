/* SPDX-License-Identifier: MIT */
/* Removes what the host no longer has, and then adds all that it has. */
#include "mirror.h"

#include <errno.h>
#include <string.h>

#include "base/cleanup.h"
#include "changes.h"

#define METRIC 1024 /* marks our routes, and lets a route that the container adds win */

struct route {
	uint8_t table;
	struct subnet to;
	struct in6_addr gateway, source; /* each may be all zero */
};

struct mirror {
	const struct device *device;
	const struct host_network *host;
	int netlink;
	int result;

	struct route wanted[INTERFACE_ROUTES_MAX + INTERFACE_ADDRESSES_MAX + 2];
	size_t wanted_count;

	/* No change can be made during a dump. Of an address, only `to` is set. */
	struct route stale[INTERFACE_ROUTES_MAX + INTERFACE_ADDRESSES_MAX + 2];
	size_t stale_count;
};

static void note(struct mirror *mirror, int result)
{
	if (mirror->result == 0)
		mirror->result = result;
}

static bool has_family(const struct mirror *mirror, const struct in6_addr *ip)
{
	return ip_is_v4(ip) || mirror->device->has_ipv6;
}

static bool subnet_equal(const struct subnet *a, const struct subnet *b)
{
	return a->bits == b->bits && ip_equal(&a->ip, &b->ip);
}

/* A default route has no address attribute. */
static struct subnet subnet_of(const struct nlattr *address, int family, unsigned length)
{
	struct subnet subnet = subnet_everything(family == AF_INET);

	if (address)
		subnet.ip = netlink_get_ip(address);
	subnet.bits += length;
	return subnet;
}

static int add_stale(struct mirror *mirror, uint8_t table, struct subnet to)
{
	if (mirror->stale_count < ARRAY_SIZE(mirror->stale))
		mirror->stale[mirror->stale_count++] = (struct route){ .table = table, .to = to };
	return MNL_CB_OK;
}

static void find_stale(struct mirror *mirror, uint16_t type, mnl_cb_t check)
{
	union netlink_request request;

	mirror->stale_count = 0;
	netlink_begin(&request, type, NLM_F_DUMP, sizeof(struct rtgenmsg));
	note(mirror, netlink_ask(mirror->netlink, &request, check, mirror));
}

/* ---- Addresses ---- */

static int check_address(const struct nlmsghdr *message, void *data)
{
	struct mirror *mirror = data;
	const struct ifaddrmsg *header = mnl_nlmsg_get_payload(message);
	const struct nlattr *ip = netlink_find(message, sizeof(*header), IFA_ADDRESS);
	const struct subnet address = subnet_of(ip, header->ifa_family, header->ifa_prefixlen);

	if ((int)header->ifa_index != mirror->device->index || !netlink_is_ip(ip))
		return MNL_CB_OK;
	for (size_t i = 0; i < mirror->host->address_count; i++)
		if (subnet_equal(&mirror->host->addresses[i], &address))
			return MNL_CB_OK;
	return add_stale(mirror, RT_TABLE_UNSPEC, address);
}

static void mirror_addresses(struct mirror *mirror)
{
	const struct host_network *host = mirror->host;
	const int link = mirror->device->index;

	find_stale(mirror, RTM_GETADDR, check_address);
	/* This can fail: an IPv4 address takes the others of its subnet with it. */
	for (size_t i = 0; i < mirror->stale_count; i++)
		change_address(mirror->netlink, RTM_DELADDR, link, &mirror->stale[i].to);
	/* To keep the host's order: the kernel lists IPv4's oldest first, and IPv6's newest. */
	for (size_t i = 0; i < host->address_count; i++) {
		const struct subnet *next = &host->addresses[i];
		const struct subnet *previous = &host->addresses[host->address_count - 1 - i];

		if (ip_is_v4(&next->ip))
			note(mirror, change_address(mirror->netlink, RTM_NEWADDR, link, next));
		if (!ip_is_v4(&previous->ip) && mirror->device->has_ipv6)
			note(mirror, change_address(mirror->netlink, RTM_NEWADDR, link, previous));
	}
}

/* ---- Routes ---- */

static void want(struct mirror *mirror, struct route route)
{
	if (has_family(mirror, &route.to.ip))
		mirror->wanted[mirror->wanted_count++] = route;
}

static void want_own_udp(struct mirror *mirror, struct in6_addr ip)
{
	const struct subnet to = { .ip = ip, .bits = 128 };

	want(mirror, (struct route){ .table = OWN_UDP_TABLE, .to = to, .source = ip });
}

static void want_hosts_routes(struct mirror *mirror)
{
	const struct host_network *host = mirror->host;

	for (size_t i = 0; i < host->address_count; i++)
		if (ip_is_routable(&host->addresses[i].ip))
			want_own_udp(mirror, host->addresses[i].ip);
	for (size_t i = 0; i < host->route_count; i++) {
		const struct host_route *route = &host->routes[i];

		want(mirror, (struct route){ .table = RT_TABLE_MAIN,
					     .to = route->to,
					     .gateway = route->gateway,
					     .source = host->primary[ip_is_v4(&route->to.ip)] });
	}
}

static void want_placeholders(struct mirror *mirror)
{
	for (int v4 = !mirror->device->has_ipv6; v4 < 2; v4++) {
		if (!ip_is_any(&mirror->host->primary[v4]))
			continue;
		note(mirror, change_add_placeholder(mirror->netlink, v4));
		want_own_udp(mirror, change_placeholder(v4));
	}
}

static bool has_u32(const struct nlmsghdr *route, uint16_t type, uint32_t value)
{
	const struct nlattr *attribute = netlink_find(route, sizeof(struct rtmsg), type);

	return attribute && mnl_attr_get_u32(attribute) == value;
}

static int check_route(const struct nlmsghdr *message, void *data)
{
	struct mirror *mirror = data;
	const struct rtmsg *route = mnl_nlmsg_get_payload(message);
	const struct subnet to = subnet_of(netlink_find(message, sizeof(*route), RTA_DST),
					   route->rtm_family, route->rtm_dst_len);

	if (route->rtm_protocol != RTPROT_STATIC || !has_u32(message, RTA_PRIORITY, METRIC) ||
	    !has_u32(message, RTA_OIF, mirror->device->index))
		return MNL_CB_OK;
	for (size_t i = 0; i < mirror->wanted_count; i++)
		if (mirror->wanted[i].table == route->rtm_table &&
		    subnet_equal(&mirror->wanted[i].to, &to))
			return MNL_CB_OK;
	return add_stale(mirror, route->rtm_table, to);
}

static int change_route(const struct mirror *mirror, uint16_t type, const struct route *route)
{
	union netlink_request request;
	struct rtmsg *header =
		change_begin_route(&request, type, route->table, mirror->device->index, &route->to);

	if (type == RTM_NEWROUTE)
		request.header.nlmsg_flags |= NLM_F_REPLACE;
	mnl_attr_put_u32(&request.header, RTA_PRIORITY, METRIC);
	if (!ip_is_any(&route->source))
		netlink_put_ip(&request.header, RTA_PREFSRC, &route->source);
	if (!ip_is_any(&route->gateway)) {
		header->rtm_scope = RT_SCOPE_UNIVERSE;
		header->rtm_flags = RTNH_F_ONLINK;
		netlink_put_ip(&request.header, RTA_GATEWAY, &route->gateway);
	}
	return change_apply(mirror->netlink, &request);
}

static int add_route(const struct mirror *mirror, struct route route)
{
	int r = change_route(mirror, RTM_NEWROUTE, &route);

	if (r == 0 || ip_is_any(&route.gateway))
		return r;
	/* The device has no neighbours, so the gateway is only for show. */
	route.gateway = in6addr_any;
	return change_route(mirror, RTM_NEWROUTE, &route);
}

static void mirror_routes(struct mirror *mirror)
{
	find_stale(mirror, RTM_GETROUTE, check_route);
	for (size_t i = 0; i < mirror->stale_count; i++)
		note(mirror, change_route(mirror, RTM_DELROUTE, &mirror->stale[i]));
	for (size_t i = 0; i < mirror->wanted_count; i++)
		note(mirror, add_route(mirror, mirror->wanted[i]));
}

int mirror_apply(const struct device *device, const struct host_network *host, bool placeholders)
{
	cleanup_free struct mirror *mirror = calloc(1, sizeof(*mirror));

	if (!mirror)
		return -ENOMEM;
	mirror->device = device;
	mirror->host = host;
	mirror->netlink = device->fds[DEVICE_FD_ROUTES];
	mirror_addresses(mirror);
	want_hosts_routes(mirror);
	if (placeholders)
		want_placeholders(mirror);
	mirror_routes(mirror);
	return mirror->result;
}
