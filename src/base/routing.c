/* SPDX-License-Identifier: MIT */
/* RTM_GETROUTE for one destination. */
#include "routing.h"

#include <linux/rtnetlink.h>

#include "cleanup.h"
#include "netlink.h"

struct lookup {
	int type; /* RTN_ */
	int interface;
};

bool routing_error_is_unreachable(int error)
{
	switch (-error) {
	case ENETUNREACH:  /* no route */
	case EHOSTUNREACH: /* an "unreachable" route */
	case EACCES:	   /* a "prohibit" route */
	case EINVAL:	   /* a "blackhole" route */
	case EOPNOTSUPP:   /* a kernel without IPv6 */
		return true;
	default:
		return false;
	}
}

static int read_route(const struct nlmsghdr *message, void *data)
{
	const struct rtmsg *route = mnl_nlmsg_get_payload(message);
	const struct nlattr *interface = netlink_find(message, sizeof(*route), RTA_OIF);
	struct lookup *found = data;

	found->type = route->rtm_type;
	if (interface)
		found->interface = (int)mnl_attr_get_u32(interface);
	return MNL_CB_OK;
}

static int look_up(int *netlink, const struct in6_addr *ip, unsigned flags, struct lookup *found)
{
	union netlink_request request;
	struct rtmsg *route = netlink_begin(&request, RTM_GETROUTE, 0, sizeof(*route));

	route->rtm_family = ip_family(ip);
	route->rtm_dst_len = 8 * ip_size(ip);
	route->rtm_flags = flags;
	netlink_put_ip(&request.header, RTA_DST, ip);

	found->type = RTN_UNREACHABLE;
	if (*netlink < 0)
		*netlink = netlink_open(NETLINK_ROUTE, 0);
	if (*netlink < 0)
		return take_fd(netlink);

	int r = netlink_ask(*netlink, &request, read_route, found);

	return routing_error_is_unreachable(r) ? 0 : r;
}

int routing_is_local(int *netlink, const struct in6_addr *ip, bool *local)
{
	struct lookup found = { 0 };
	int r = look_up(netlink, ip, 0, &found);

	*local = found.type == RTN_LOCAL || found.type == RTN_ANYCAST;
	return r;
}

int routing_interface(int *netlink, const struct in6_addr *ip)
{
	struct lookup found = { 0 };
	int r = look_up(netlink, ip, 0, &found);

	/* A local address is reached through loopback. Its FIB entry names the owning interface. */
	if (found.type == RTN_LOCAL)
		r = look_up(netlink, ip, RTM_F_FIB_MATCH, &found);
	return r < 0 ? r : found.interface;
}
