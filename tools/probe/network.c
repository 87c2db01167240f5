/* SPDX-License-Identifier: MIT */
/* Each request has its own rtnetlink socket, so that one can be made during another's dump. */
#include "network.h"

#include <linux/rtnetlink.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/netlink.h"

static int ask(union netlink_request *request, mnl_cb_t each, void *data)
{
	cleanup_close int netlink = netlink_open(NETLINK_ROUTE, 0);

	return netlink < 0 ? netlink : netlink_ask(netlink, request, each, data);
}

static int copy_mac(const struct nlmsghdr *message, void *mac)
{
	const struct nlattr *found = netlink_find(message, sizeof(struct ifinfomsg), IFLA_ADDRESS);

	if (found && mnl_attr_get_payload_len(found) == ETH_ALEN)
		memcpy(mac, mnl_attr_get_payload(found), ETH_ALEN);
	return MNL_CB_STOP;
}

/* Leaves mac alone for a link that has none. */
static int read_mac(int link, uint8_t mac[ETH_ALEN])
{
	union netlink_request request;
	struct ifinfomsg *header = netlink_begin(&request, RTM_GETLINK, 0, sizeof(*header));

	header->ifi_index = link;
	return ask(&request, copy_mac, mac);
}

static int add_address(const struct nlmsghdr *message, void *data)
{
	struct network *network = data;
	const struct ifaddrmsg *header = mnl_nlmsg_get_payload(message);
	const struct nlattr *address = netlink_find(message, sizeof(*header), IFA_ADDRESS);
	const struct nlattr *local = netlink_find(message, sizeof(*header), IFA_LOCAL);
	bool v4 = header->ifa_family == AF_INET;

	if (!v4 && header->ifa_family != AF_INET6)
		return MNL_CB_OK;
	if (!netlink_is_ip(address) || header->ifa_flags & IFA_F_TENTATIVE)
		return MNL_CB_OK;

	/* On a point-to-point link, IFA_ADDRESS is the other end, and IFA_LOCAL is ours. */
	struct interface_address own = {
		.ip = netlink_get_ip(netlink_is_ip(local) ? local : address),
		.subnet.ip = netlink_get_ip(address),
		.subnet.bits = (v4 ? IPV4_PREFIX_BITS : 0) + header->ifa_prefixlen,
	};

	if (!ip_is_routable(&own.ip) || own.subnet.bits > 128)
		return MNL_CB_OK;
	if (read_mac((int)header->ifa_index, own.mac) < 0)
		return MNL_CB_OK;
	network->addresses[network->count++] = own;
	return network->count < NETWORK_ADDRESSES_MAX ? MNL_CB_OK : MNL_CB_STOP;
}

int network_read(struct network *network)
{
	union netlink_request request;

	netlink_begin(&request, RTM_GETADDR, NLM_F_DUMP, sizeof(struct ifaddrmsg));
	network->count = 0;
	return ask(&request, add_address, network);
}

bool network_is_adjacent(const struct network *network, const struct in6_addr *ip)
{
	bool adjacent = false;

	for (size_t i = 0; i < network->count; i++) {
		if (ip_equal(&network->addresses[i].ip, ip))
			return false;
		if (subnet_contains(&network->addresses[i].subnet, ip))
			adjacent = true;
	}
	return adjacent;
}

bool network_route_on_link(const struct address *to, struct route *route)
{
	cleanup_close int netlink = netlink_open(NETLINK_ROUTE, 0);

	if (netlink < 0 || route_get(netlink, to, SOCK_STREAM, route) < 0)
		return false;
	return route->type == RTN_UNICAST && route->on_link && route->link &&
	       !ip_is_any(&route->source);
}

bool network_resolves_to(const struct route *route, const struct in6_addr *ip,
			 const uint8_t mac[ETH_ALEN])
{
	cleanup_close int netlink = netlink_open(NETLINK_ROUTE, 0);

	if (netlink < 0)
		return false;

	const struct next_hop hop = route_next_hop(netlink, route, ip);

	return hop.has_mac && memcmp(hop.mac, mac, ETH_ALEN) == 0;
}
