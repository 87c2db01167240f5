/* SPDX-License-Identifier: MIT */
/* RTM_GETROUTE and RTM_GETNEIGH, as `ip route get` and `ip neigh get` use them. */
#include "route.h"

#include <linux/rtnetlink.h>
#include <string.h>

#include "base/netlink.h"
#include "base/routing.h"

static int read_route(const struct nlmsghdr *message, void *data)
{
	const struct rtmsg *header = mnl_nlmsg_get_payload(message);
	const struct nlattr *link = netlink_find(message, sizeof(*header), RTA_OIF);
	const struct nlattr *gateway = netlink_find(message, sizeof(*header), RTA_GATEWAY);

	*(struct route *)data = (struct route){
		.type = header->rtm_type,
		.link = link ? (int)mnl_attr_get_u32(link) : 0,
		.on_link = !gateway && !netlink_find(message, sizeof(*header), RTA_VIA),
		.gateway = netlink_get_ip(gateway),
		.source = netlink_get_ip(netlink_find(message, sizeof(*header), RTA_PREFSRC)),
	};
	return MNL_CB_OK;
}

int route_get(int netlink, const struct address *to, int type, struct route *route)
{
	union netlink_request request;
	struct rtmsg *header = netlink_begin(&request, RTM_GETROUTE, 0, sizeof(*header));

	header->rtm_family = ip_family(&to->ip);
	header->rtm_dst_len = 8 * ip_size(&to->ip);
	netlink_put_ip(&request.header, RTA_DST, &to->ip);
	/* Routing rules can select by these. */
	mnl_attr_put_u8(&request.header, RTA_IP_PROTO,
			type == SOCK_STREAM ? IPPROTO_TCP : IPPROTO_UDP);
	mnl_attr_put_u16(&request.header, RTA_DPORT, htons(to->port));
	*route = (struct route){ .type = RTN_UNREACHABLE };

	int r = netlink_ask(netlink, &request, read_route, route);

	return routing_error_is_unreachable(r) ? 0 : r;
}

static int read_next_hop(const struct nlmsghdr *message, void *data)
{
	const struct ndmsg *header = mnl_nlmsg_get_payload(message);
	const struct nlattr *mac = netlink_find(message, sizeof(*header), NDA_LLADDR);
	struct next_hop *hop = data;

	hop->state = header->ndm_state;
	hop->has_mac = mac && mnl_attr_get_payload_len(mac) == sizeof(hop->mac);
	if (hop->has_mac)
		memcpy(hop->mac, mnl_attr_get_payload(mac), sizeof(hop->mac));
	return MNL_CB_OK;
}

struct next_hop route_next_hop(int netlink, const struct route *route, const struct in6_addr *ip)
{
	const struct in6_addr *hop_ip = ip_is_any(&route->gateway) ? ip : &route->gateway;
	union netlink_request request;
	struct ndmsg *header = netlink_begin(&request, RTM_GETNEIGH, 0, sizeof(*header));
	struct next_hop hop = { .state = NUD_NONE };

	header->ndm_family = ip_family(hop_ip);
	header->ndm_ifindex = route->link;
	netlink_put_ip(&request.header, NDA_DST, hop_ip);
	netlink_ask(netlink, &request, read_next_hop, &hop);
	return hop;
}
