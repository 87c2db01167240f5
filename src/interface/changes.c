/* SPDX-License-Identifier: MIT */
/* The rtnetlink requests. */
#include "changes.h"

#include <errno.h>
#include <net/if.h>

int change_apply(int netlink, union netlink_request *request)
{
	int r = netlink_ask(netlink, request, NULL, NULL);

	return r == -EEXIST ? 0 : r;
}

int change_link_up(int netlink, int link)
{
	union netlink_request request;
	struct ifinfomsg *header = netlink_begin(&request, RTM_NEWLINK, 0, sizeof(*header));

	header->ifi_index = link;
	header->ifi_flags = IFF_UP;
	header->ifi_change = IFF_UP;
	return change_apply(netlink, &request);
}

static uint8_t prefix_length(const struct subnet *subnet)
{
	return subnet->bits - (ip_is_v4(&subnet->ip) ? IPV4_PREFIX_BITS : 0);
}

int change_address(int netlink, uint16_t type, int link, const struct subnet *address)
{
	union netlink_request request;
	struct ifaddrmsg *header = netlink_begin(
		&request, type, type == RTM_NEWADDR ? NLM_F_CREATE : 0, sizeof(*header));

	header->ifa_family = ip_family(&address->ip);
	header->ifa_prefixlen = prefix_length(address);
	header->ifa_flags = IFA_F_NODAD;
	header->ifa_scope = ip_is_scoped(&address->ip) ? RT_SCOPE_LINK : RT_SCOPE_UNIVERSE;
	header->ifa_index = link;
	netlink_put_ip(&request.header, IFA_LOCAL, &address->ip);
	return change_apply(netlink, &request);
}

/* RFC 7600's dummy, and one from RFC 6666's discard block. */
struct in6_addr change_placeholder(bool v4)
{
	struct in6_addr ip;

	ip_parse(&ip, v4 ? "192.0.0.8" : "100::8");
	return ip;
}

int change_add_placeholder(int netlink, bool v4)
{
	const struct subnet address = { .ip = change_placeholder(v4), .bits = 128 };

	return change_address(netlink, RTM_NEWADDR, LOOPBACK_INDEX, &address);
}

struct rtmsg *change_begin_route(union netlink_request *request, uint16_t type, uint8_t table,
				 int link, const struct subnet *to)
{
	const bool adds = type == RTM_NEWROUTE;
	struct rtmsg *route = netlink_begin(request, type, adds ? NLM_F_CREATE : 0, sizeof(*route));

	route->rtm_family = ip_family(&to->ip);
	route->rtm_dst_len = prefix_length(to);
	route->rtm_table = table;
	route->rtm_protocol = RTPROT_STATIC;
	route->rtm_scope = adds ? RT_SCOPE_LINK : RT_SCOPE_NOWHERE; /* which matches any */
	route->rtm_type = RTN_UNICAST;
	netlink_put_ip(&request->header, RTA_DST, &to->ip);
	mnl_attr_put_u32(&request->header, RTA_OIF, link);
	return route;
}

struct fib_rule_hdr *change_begin_rule(union netlink_request *request, int family, uint8_t protocol,
				       uint32_t priority, uint8_t table)
{
	struct fib_rule_hdr *rule =
		netlink_begin(request, RTM_NEWRULE, NLM_F_CREATE | NLM_F_EXCL, sizeof(*rule));

	rule->family = family;
	rule->action = table == RT_TABLE_UNSPEC ? FR_ACT_UNREACHABLE : FR_ACT_TO_TBL;
	rule->table = table;
	mnl_attr_put_u32(&request->header, FRA_PRIORITY, priority);
	mnl_attr_put_u8(&request->header, FRA_IP_PROTO, protocol);
	return rule;
}
