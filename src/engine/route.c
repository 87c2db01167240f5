/* SPDX-License-Identifier: MIT */
#include "route.h"

#include <errno.h>
#include <linux/rtnetlink.h>

#include "base/netlink.h"

static int read_route(const struct nlmsghdr *message, void *data)
{
	const struct rtmsg *header = mnl_nlmsg_get_payload(message);
	const struct nlattr *link = netlink_find(message, sizeof(*header), RTA_OIF);

	*(struct route *)data = (struct route){
		.type = header->rtm_type,
		.link = link ? (int)mnl_attr_get_u32(link) : 0,
		.gateway = netlink_get_ip(netlink_find(message, sizeof(*header), RTA_GATEWAY)),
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
	*route = (struct route){ RTN_UNREACHABLE };

	int r = netlink_ask(netlink, &request, read_route, route);

	/* No route, an "unreachable", "prohibit" or "blackhole" one, or no IPv6. */
	if (r == -ENETUNREACH || r == -EHOSTUNREACH || r == -EACCES || r == -EINVAL ||
	    r == -EOPNOTSUPP)
		return 0;
	return r;
}

static int read_state(const struct nlmsghdr *message, void *state)
{
	*(uint16_t *)state = ((const struct ndmsg *)mnl_nlmsg_get_payload(message))->ndm_state;
	return MNL_CB_OK;
}

bool route_is_resolving(int netlink, const struct route *route, const struct in6_addr *ip)
{
	const struct in6_addr *next_hop = ip_is_any(&route->gateway) ? ip : &route->gateway;
	union netlink_request request;
	struct ndmsg *header = netlink_begin(&request, RTM_GETNEIGH, 0, sizeof(*header));
	uint16_t state = NUD_NONE;

	header->ndm_family = ip_family(next_hop);
	header->ndm_ifindex = route->link;
	netlink_put_ip(&request.header, NDA_DST, next_hop);
	netlink_ask(netlink, &request, read_state, &state);
	return state == NUD_INCOMPLETE;
}
