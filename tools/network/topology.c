/* SPDX-License-Identifier: MIT */
/*
 * A forwarder serves either the container's own namespace, through a tap device there, or the
 * engine's namespace of bridges, to which a veth leads. Any other network is NETWORK_UNKNOWN.
 */
#include "topology.h"

#include <fcntl.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/rtnetlink.h>
#include <sched.h>

#include "base/cleanup.h"
#include "base/netlink.h"
#include "engine/route.h"
#include "links.h"
#include "probe_rule.h"

#define ROUTING_EVENTS                                                                             \
	(RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV4_ROUTE | RTMGRP_IPV4_RULE |                 \
	 RTMGRP_IPV6_IFADDR | RTMGRP_IPV6_ROUTE | NETLINK_GROUP(RTNLGRP_IPV6_RULE))

/* Adds the mappings that pasta derives from the default route of the namespace that it serves. */
static int map_default_route(struct network_info *info, int netlink, bool v4, bool maps_gateway)
{
	struct forwarder *forwarder = &info->forwarder;
	const struct address far = { .ip = ip_far(v4), .port = 1 };
	const struct in6_addr loopback = ip_loopback(v4);
	const struct in6_addr wildcard = ip_any(v4);
	struct route route;
	int r = route_get(netlink, &far, SOCK_STREAM, &route);

	if (r < 0)
		return r;
	if (route.type != RTN_UNICAST || route.link != info->tap)
		return 0;
	for (size_t i = 0; i < forwarder->translation_count; i++)
		if (ip_equal(&forwarder->translations[i].to, &wildcard))
			forwarder->translations[i].to = route.source;
	if (maps_gateway && !ip_is_any(&route.gateway))
		forwarder_translate(forwarder, &route.gateway, &loopback);
	return 0;
}

/* netlink belongs to the namespace that the forwarder serves. */
static int describe_forwarder(struct network_info *info, int netlink,
			      const struct forwarder_options *options)
{
	info->forwarder = options->forwarder;

	int r = map_default_route(info, netlink, false, options->maps_gateway);

	if (r < 0)
		return r;
	return map_default_route(info, netlink, true, options->maps_gateway);
}

/* Opens the two rtnetlink sockets of the current namespace, and reads its links. */
static int open_routing(int *events, int *netlink, struct links *links)
{
	/* Subscribe first, so that no change falls between the dump and the events. */
	*events = netlink_open(NETLINK_ROUTE, ROUTING_EVENTS);
	if (*events < 0)
		return *events;
	*netlink = netlink_open(NETLINK_ROUTE, 0);
	if (*netlink < 0)
		return *netlink;
	return links_read(*netlink, links);
}

/* Runs in the engine's namespace. Leaves the kind unknown if the forwarder has no tap there. */
static int inspect_engine(struct network_info *info, int *fds,
			  const struct forwarder_options *options)
{
	struct links links = { 0 };
	int r = open_routing(&fds[NETWORK_FD_ENGINE_ROUTE_EVENTS], &fds[NETWORK_FD_ENGINE_ROUTES],
			     &links);

	if (r < 0 || !links.tap)
		return r;
	info->kind = NETWORK_BRIDGED;
	info->tap = links.tap;
	fds[NETWORK_FD_ENGINE_NFTABLES_EVENTS] =
		netlink_open(NETLINK_NETFILTER, NETLINK_GROUP(NFNLGRP_NFTABLES));
	fds[NETWORK_FD_ENGINE_TRACE] =
		netlink_open(NETLINK_NETFILTER, NETLINK_GROUP(NFNLGRP_NFTRACE));
	r = probe_rule_add();
	if (r == -EINTR)
		return r;
	info->cannot_probe = r < 0 || fds[NETWORK_FD_ENGINE_NFTABLES_EVENTS] < 0 ||
			     fds[NETWORK_FD_ENGINE_TRACE] < 0;
	return describe_forwarder(info, fds[NETWORK_FD_ENGINE_ROUTES], options);
}

/* Multicast, broadcast and link-local packets stay on the bridge, and so among the containers. */
static void add_link_scope_subnets(struct network_info *info)
{
	static const struct {
		const char *ip;
		unsigned bits;
	} scoped[] = {
		{ .ip = "224.0.0.0", .bits = IPV4_PREFIX_BITS + 4 },
		{ .ip = "255.255.255.255", .bits = 128 },
		{ .ip = "fe80::", .bits = 10 },
		{ .ip = "ff00::", .bits = 8 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(scoped); i++) {
		struct subnet *subnet = &info->private_subnets[info->private_count++];

		ip_parse(&subnet->ip, scoped[i].ip);
		subnet->bits = scoped[i].bits;
	}
}

static int inspect_bridge(struct network_info *info, int *fds, int netns,
			  const struct found_forwarder *found)
{
	const int raw = SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC;

	if (setns(found->netns, CLONE_NEWNET) < 0)
		return -errno;

	int r = inspect_engine(info, fds, &found->options);

	if (setns(netns, CLONE_NEWNET) < 0)
		return -errno;
	if (r < 0 || info->kind != NETWORK_BRIDGED)
		return r;
	add_link_scope_subnets(info);
	fds[NETWORK_FD_RAW_IPV6] = socket(AF_INET6, raw, IPPROTO_RAW); /* a kernel may lack IPv6 */
	fds[NETWORK_FD_RAW_IPV4] = socket(AF_INET, raw, IPPROTO_RAW);
	return fds[NETWORK_FD_RAW_IPV4] < 0 ? -errno : 0;
}

/* Sets the network's kind, and describes its forwarder. */
static int find_forwarder(struct network_info *info, int *fds, int netns, const struct links *links,
			  struct forwarders *forwarders)
{
	const struct found_forwarder *own = forwarders_serving(forwarders, netns);

	if (own && links->tap) {
		info->kind = NETWORK_FORWARDED;
		info->tap = links->tap;
		return describe_forwarder(info, fds[NETWORK_FD_ROUTES], &own->options);
	}
	info->kind = NETWORK_UNKNOWN;
	forwarder_assume_defaults(&info->forwarder);
	for (size_t i = 0; i < forwarders->count; i++) {
		int engine = forwarders->list[i].netns;

		if (links_netns_has_id(fds[NETWORK_FD_ROUTES], engine, links->peer_netnsid))
			return inspect_bridge(info, fds, netns,
					      forwarders_serving(forwarders, engine));
	}
	return 0;
}

static bool is_uplink(const struct network_info *info, const struct link *link)
{
	if (info->kind == NETWORK_FORWARDED)
		return link->index == info->tap;
	return info->kind == NETWORK_UNKNOWN || link->is_veth;
}

int topology_discover(struct network_info *info, int fds[static NETWORK_FDS], int netns,
		      struct forwarders *forwarders)
{
	struct links links = { 0 };
	int r = open_routing(&fds[NETWORK_FD_ROUTE_EVENTS], &fds[NETWORK_FD_ROUTES], &links);

	info->interface = links.interface;
	if (r < 0 || !links.any_up)
		return r;
	r = find_forwarder(info, fds, netns, &links, forwarders);
	if (r < 0)
		return r;
	for (size_t i = 0; i < links.count; i++)
		if (is_uplink(info, &links.ethernet[i]))
			info->uplinks[info->uplink_count++] = links.ethernet[i].index;

	/* These exist only if the kernel has the legacy tables. */
	fds[NETWORK_FD_IPTABLES] = open("/proc/self/net/ip_tables_names", O_RDONLY | O_CLOEXEC);
	fds[NETWORK_FD_IP6TABLES] = open("/proc/self/net/ip6_tables_names", O_RDONLY | O_CLOEXEC);

	r = links_add_subnets(fds[NETWORK_FD_ROUTES], &links, info);
	if (r < 0)
		return r;
	return links_check_routing_rules(fds[NETWORK_FD_ROUTES], &info->has_selectors);
}

/* Both loops run backwards, because an entry is removed by moving the last into its place. */
void topology_resolve_overlaps(struct network_info *info, struct subnets *host)
{
	struct forwarder *forwarder = &info->forwarder;

	for (size_t i = forwarder->translation_count; i-- > 0;)
		if (network_is_private(info, &forwarder->translations[i].from.ip))
			forwarder->translations[i] =
				forwarder->translations[--forwarder->translation_count];
	for (size_t i = host->count; i-- > 0;) {
		const struct in6_addr *ip = &host->list[i].ip;

		if (!network_is_private(info, ip))
			continue;
		if (info->kind == NETWORK_BRIDGED)
			host->list[i] = host->list[--host->count];
		else
			forwarder_translate(forwarder, ip, ip);
	}
}
