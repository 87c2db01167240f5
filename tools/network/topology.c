/* SPDX-License-Identifier: MIT */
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

/* The addresses that pasta derives from the namespace that it serves. */
static int complete_forwarder(struct survey *survey, int netlink,
			      const struct forwarder_options *options)
{
	struct forwarder *forwarder = &survey->forwarder;

	*forwarder = options->forwarder;
	for (int v4 = 0; v4 <= 1; v4++) {
		const struct in6_addr loopback = ip_loopback(v4), unspecified = ip_any(v4);
		struct route route;
		int r = route_get(netlink, &(struct address){ ip_far(v4), 1 }, SOCK_STREAM, &route);

		if (r < 0)
			return r;
		if (route.type != RTN_UNICAST || route.link != survey->tap)
			continue;
		for (size_t i = 0; i < forwarder->translation_count; i++)
			if (ip_equal(&forwarder->translations[i].to, &unspecified))
				forwarder->translations[i].to = route.source;
		if (options->maps_gateway && !ip_is_any(&route.gateway))
			forwarder_translate(forwarder, &route.gateway, &loopback);
	}
	return 0;
}

/* In the namespace of the engine's bridges. */
static int examine_engine(struct survey *survey, int *fds, const struct forwarder_options *options)
{
	int netlink = fds[SURVEY_ENGINE_ROUTES] = netlink_open(NETLINK_ROUTE, 0);
	struct links links;

	if (netlink < 0)
		return netlink;
	fds[SURVEY_ENGINE_ROUTE_EVENTS] = netlink_open(NETLINK_ROUTE, ROUTING_EVENTS);
	if (fds[SURVEY_ENGINE_ROUTE_EVENTS] < 0)
		return fds[SURVEY_ENGINE_ROUTE_EVENTS];

	int r = links_read(netlink, &links);

	if (r < 0 || !links.tap)
		return r;
	survey->kind = NETWORK_BRIDGED;
	survey->tap = links.tap;
	fds[SURVEY_ENGINE_NFTABLES_EVENTS] =
		netlink_open(NETLINK_NETFILTER, NETLINK_GROUP(NFNLGRP_NFTABLES));
	fds[SURVEY_ENGINE_TRACE] = netlink_open(NETLINK_NETFILTER, NETLINK_GROUP(NFNLGRP_NFTRACE));
	r = probe_rule_add();
	if (r == -EINTR)
		return r;
	survey->cannot_probe =
		r < 0 || fds[SURVEY_ENGINE_NFTABLES_EVENTS] < 0 || fds[SURVEY_ENGINE_TRACE] < 0;
	return complete_forwarder(survey, netlink, options);
}

/* What no router passes on stays among the containers, and never comes to the forwarder. */
static void keep_link_scope_private(struct survey *survey)
{
	static const struct {
		const char *ip;
		unsigned bits;
	} scoped[] = { { "224.0.0.0", IPV4_PREFIX_BITS + 4 },
		       { "255.255.255.255", 128 },
		       { "fe80::", 10 },
		       { "ff00::", 8 } };

	for (size_t i = 0; i < ARRAY_SIZE(scoped); i++) {
		struct subnet *subnet = &survey->private[survey->private_count++];

		ip_parse(&subnet->ip, scoped[i].ip);
		subnet->bits = scoped[i].bits;
	}
}

static int examine_bridge(struct survey *survey, int *fds, int netns,
			  const struct found_forwarder *found)
{
	const int raw = SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC;

	if (setns(found->netns, CLONE_NEWNET) < 0)
		return -errno;

	int r = examine_engine(survey, fds, &found->options);

	if (setns(netns, CLONE_NEWNET) < 0)
		return -errno;
	if (r < 0 || survey->kind != NETWORK_BRIDGED)
		return r;
	keep_link_scope_private(survey);
	fds[SURVEY_RAW_IPV6] = socket(AF_INET6, raw, IPPROTO_RAW); /* a kernel may lack IPv6 */
	fds[SURVEY_RAW_IPV4] = or_errno(socket(AF_INET, raw, IPPROTO_RAW));
	return fds[SURVEY_RAW_IPV4] < 0 ? fds[SURVEY_RAW_IPV4] : 0;
}

static int find_forwarder(struct survey *survey, int *fds, int netns, const struct links *links,
			  struct forwarders *forwarders)
{
	const struct found_forwarder *own = forwarders_serving(forwarders, netns);

	if (own && links->tap) {
		survey->kind = NETWORK_FORWARDED;
		survey->tap = links->tap;
		return complete_forwarder(survey, fds[SURVEY_ROUTES], &own->options);
	}
	survey->kind = NETWORK_UNKNOWN;
	options_assume(&survey->forwarder);
	for (size_t i = 0; i < forwarders->count; i++) {
		int engine = forwarders->list[i].netns;

		if (links_is_peer(fds[SURVEY_ROUTES], links->peer_netnsid, engine))
			return examine_bridge(survey, fds, netns,
					      forwarders_serving(forwarders, engine));
	}
	return 0;
}

static bool is_exit(const struct survey *survey, const struct link *link)
{
	if (survey->kind == NETWORK_FORWARDED)
		return link->index == survey->tap;
	return survey->kind == NETWORK_UNKNOWN || link->is_veth;
}

int examine_network(struct survey *survey, int fds[static SURVEY_FDS], int netns,
		    struct forwarders *forwarders)
{
	/* First, so that no change falls between the survey and the events. */
	int events = fds[SURVEY_ROUTE_EVENTS] = netlink_open(NETLINK_ROUTE, ROUTING_EVENTS);
	int netlink = fds[SURVEY_ROUTES] = netlink_open(NETLINK_ROUTE, 0);
	struct links links;

	if (events < 0 || netlink < 0)
		return events < 0 ? events : netlink;

	int r = links_read(netlink, &links);

	if (r < 0 || !links.any)
		return r;
	r = find_forwarder(survey, fds, netns, &links, forwarders);
	if (r < 0)
		return r;
	for (size_t i = 0; i < links.count; i++)
		if (is_exit(survey, &links.ethernet[i]))
			survey->exits[survey->exit_count++] = links.ethernet[i].index;
	/* These exist only if the kernel has the legacy tables. */
	fds[SURVEY_IPTABLES] = open("/proc/self/net/ip_tables_names", O_RDONLY | O_CLOEXEC);
	fds[SURVEY_IP6TABLES] = open("/proc/self/net/ip6_tables_names", O_RDONLY | O_CLOEXEC);
	return links_add_subnets(netlink, &links, survey) ?: links_check_rules(netlink, survey);
}

static bool is_private(const struct survey *survey, const struct in6_addr *ip)
{
	for (size_t i = 0; i < survey->private_count; i++)
		if (subnet_contains(&survey->private[i], ip))
			return true;
	return false;
}

void examine_overlaps(struct survey *survey, struct subnets *host)
{
	struct forwarder *forwarder = &survey->forwarder;

	for (size_t i = forwarder->translation_count; i-- > 0;)
		if (is_private(survey, &forwarder->translations[i].from.ip))
			forwarder->translations[i] =
				forwarder->translations[--forwarder->translation_count];
	for (size_t i = host->count; i-- > 0;) {
		const struct in6_addr *ip = &host->list[i].ip;

		if (!is_private(survey, ip))
			continue;
		if (survey->kind == NETWORK_BRIDGED)
			host->list[i] = host->list[--host->count];
		else
			forwarder_translate(forwarder, ip, ip);
	}
}
