/* SPDX-License-Identifier: MIT */
#include "routing.h"

#include <libmnl/libmnl.h>
#include <linux/rtnetlink.h>

#include "cleanup.h"

/* Returns the route's RTN_ type. The kernel answers within our send, so nothing here waits. */
static int ask(int *netlink, const struct in6_addr *ip, unsigned flags, int *interface)
{
	_Alignas(struct nlmsghdr) char buffer[4096] = { 0 };
	struct nlmsghdr *message = mnl_nlmsg_put_header(buffer);
	struct rtmsg *route = mnl_nlmsg_put_extra_header(message, sizeof(*route));
	size_t size = ip_is_v4(ip) ? sizeof(in_addr_t) : sizeof(*ip);
	const struct nlattr *attribute;

	message->nlmsg_type = RTM_GETROUTE;
	message->nlmsg_flags = NLM_F_REQUEST;
	*route = (struct rtmsg){ ip_is_v4(ip) ? AF_INET : AF_INET6, 8 * size, .rtm_flags = flags };
	mnl_attr_put(message, RTA_DST, size, ip->s6_addr + sizeof(*ip) - size);
	if (*netlink < 0)
		*netlink =
			socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_ROUTE);

	ssize_t length = *netlink < 0 || send(*netlink, message, message->nlmsg_len, 0) < 0
				 ? -1
				 : recv(*netlink, buffer, sizeof(buffer), 0);
	if (length < 0 || !mnl_nlmsg_ok(message, (int)length)) {
		int r = length < 0 ? -errno : -EPROTO;

		close_fd(netlink); /* or its answer could be taken for the next question's */
		return r;
	}
	if (message->nlmsg_type == NLMSG_ERROR) {
		int r = ((const struct nlmsgerr *)mnl_nlmsg_get_payload(message))->error;

		/* No route, an "unreachable", "prohibit" or "blackhole" one, or no IPv6. */
		return r == -ENETUNREACH || r == -EHOSTUNREACH || r == -EACCES || r == -EINVAL ||
				       r == -EOPNOTSUPP
			       ? RTN_UNREACHABLE
			       : r;
	}
	mnl_attr_for_each(attribute, message, sizeof(*route))
	{
		if (mnl_attr_get_type(attribute) == RTA_OIF)
			*interface = (int)mnl_attr_get_u32(attribute);
	}
	return route->rtm_type;
}

int routing_is_local(int *netlink, const struct in6_addr *ip, bool *local)
{
	int type = ask(netlink, ip, 0, &(int){ 0 });

	*local = type == RTN_LOCAL || type == RTN_ANYCAST;
	return type < 0 ? type : 0;
}

int routing_interface(int *netlink, const struct in6_addr *ip)
{
	int interface = 0, type = ask(netlink, ip, 0, &interface);

	/* The way to a local address is loopback. The table's entry says who has it. */
	if (type == RTN_LOCAL)
		type = ask(netlink, ip, RTM_F_FIB_MATCH, &interface);
	return type < 0 ? type : interface;
}
