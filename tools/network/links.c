/* SPDX-License-Identifier: MIT */
#include "links.h"

#include <linux/fib_rules.h>
#include <linux/net_namespace.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/netlink.h"

#define FRA_DPORT_MASK_ATTRIBUTE 29 /* FRA_DPORT_MASK, from Linux 6.15 */

static bool is_kind(const struct nlmsghdr *message, const char *kind)
{
	const struct nlattr *info = netlink_find(message, sizeof(struct ifinfomsg), IFLA_LINKINFO);
	const struct nlattr *attribute;

	if (!info)
		return false;
	mnl_attr_for_each_nested(attribute, info)
	{
		if (mnl_attr_get_type(attribute) == IFLA_INFO_KIND)
			return strcmp(mnl_attr_get_str(attribute), kind) == 0;
	}
	return false;
}

static int add_link(const struct nlmsghdr *message, void *data)
{
	struct links *links = data;
	const struct ifinfomsg *link = mnl_nlmsg_get_payload(message);
	const struct nlattr *peer = netlink_find(message, sizeof(*link), IFLA_LINK_NETNSID);
	bool is_veth = is_kind(message, "veth");

	/* Links that are down do not count: a tunnel module puts one in every namespace. */
	if ((link->ifi_flags & (IFF_UP | IFF_LOOPBACK)) != IFF_UP)
		return MNL_CB_OK;
	links->any = true;
	if (link->ifi_type != ARPHRD_ETHER)
		return MNL_CB_OK;
	if (is_kind(message, "tun") && (!links->tap || link->ifi_index < links->tap))
		links->tap = link->ifi_index;
	if (is_veth && peer && links->peer_netnsid < 0)
		links->peer_netnsid = (int)mnl_attr_get_u32(peer);
	if (links->count < ARRAY_SIZE(links->ethernet))
		links->ethernet[links->count++] = (struct link){ link->ifi_index, is_veth };
	return MNL_CB_OK;
}

int links_read(int netlink, struct links *links)
{
	union netlink_request request;

	*links = (struct links){ .peer_netnsid = -1 };
	netlink_begin(&request, RTM_GETLINK, NLM_F_DUMP, sizeof(struct ifinfomsg));
	return netlink_ask(netlink, &request, add_link, links);
}

static int read_netnsid(const struct nlmsghdr *message, void *netnsid)
{
	const struct nlattr *id = netlink_find(message, sizeof(struct rtgenmsg), NETNSA_NSID);

	if (id)
		*(int *)netnsid = (int)mnl_attr_get_u32(id);
	return MNL_CB_OK;
}

bool links_is_peer(int netlink, int netnsid, int netns)
{
	union netlink_request request;
	int found = NETNSA_NSID_NOT_ASSIGNED;

	netlink_begin(&request, RTM_GETNSID, 0, sizeof(struct rtgenmsg));
	mnl_attr_put_u32(&request.header, NETNSA_FD, netns);
	return netnsid >= 0 && netlink_ask(netlink, &request, read_netnsid, &found) == 0 &&
	       found == netnsid;
}

static struct subnet subnet_of(const struct nlattr *address, int family, unsigned bits)
{
	if (family == AF_INET6)
		return (struct subnet){ netlink_get_ip(address), bits };
	return (struct subnet){ address ? netlink_get_ip(address) : ip_any(true),
				IPV4_PREFIX_BITS + bits };
}

struct veth_subnets {
	const struct links *links;
	struct survey *survey;
};

static int add_subnet(const struct nlmsghdr *message, void *data)
{
	const struct links *links = ((struct veth_subnets *)data)->links;
	struct survey *survey = ((struct veth_subnets *)data)->survey;
	const struct ifaddrmsg *header = mnl_nlmsg_get_payload(message);
	const struct nlattr *address = netlink_find(message, sizeof(*header), IFA_ADDRESS);

	for (size_t i = 0; address && i < links->count; i++)
		if (links->ethernet[i].is_veth &&
		    links->ethernet[i].index == (int)header->ifa_index &&
		    header->ifa_scope == RT_SCOPE_UNIVERSE &&
		    survey->private_count < ARRAY_SIZE(survey->private))
			survey->private[survey->private_count++] =
				subnet_of(address, header->ifa_family, header->ifa_prefixlen);
	return MNL_CB_OK;
}

int links_add_subnets(int netlink, const struct links *links, struct survey *survey)
{
	union netlink_request request;

	netlink_begin(&request, RTM_GETADDR, NLM_F_DUMP, sizeof(struct ifaddrmsg));
	return netlink_ask(netlink, &request, add_subnet, &(struct veth_subnets){ links, survey });
}

/* route_get gives the kernel the destination, the protocol and the port, and no more. */
static int check_rule(const struct nlmsghdr *message, void *data)
{
	static const uint64_t known = 1 << FRA_DST | 1 << FRA_IP_PROTO | 1 << FRA_DPORT_RANGE |
				      1 << FRA_IIFNAME | 1 << FRA_PRIORITY | 1 << FRA_TABLE |
				      1 << FRA_GOTO | 1 << FRA_PROTOCOL | 1 << FRA_PAD |
				      1 << FRA_SUPPRESS_PREFIXLEN | 1 << FRA_SUPPRESS_IFGROUP |
				      1 << FRA_DPORT_MASK_ATTRIBUTE;
	struct survey *survey = data;
	const struct fib_rule_hdr *rule = mnl_nlmsg_get_payload(message);
	const struct nlattr *attribute;

	survey->has_selectors |= rule->tos != 0;
	mnl_attr_for_each(attribute, message, sizeof(*rule))
	{
		uint16_t type = mnl_attr_get_type(attribute);

		survey->has_selectors |= type >= 64 || !(known >> type & 1);
	}
	return MNL_CB_OK;
}

int links_check_rules(int netlink, struct survey *survey)
{
	union netlink_request request;

	netlink_begin(&request, RTM_GETRULE, NLM_F_DUMP, sizeof(struct fib_rule_hdr));

	int r = netlink_ask(netlink, &request, check_rule, survey);

	return r == -EOPNOTSUPP ? 0 : r; /* a kernel without routing rules */
}

static int add_local(const struct nlmsghdr *message, void *data)
{
	struct subnets *local = data;
	const struct rtmsg *route = mnl_nlmsg_get_payload(message);

	if ((route->rtm_family != AF_INET && route->rtm_family != AF_INET6) ||
	    (route->rtm_type != RTN_LOCAL && route->rtm_type != RTN_ANYCAST))
		return MNL_CB_OK;

	struct subnet *grown = reallocarray(local->list, local->count + 1, sizeof(*grown));

	if (!grown)
		return MNL_CB_ERROR;
	local->list = grown;
	grown[local->count++] = subnet_of(netlink_find(message, sizeof(*route), RTA_DST),
					  route->rtm_family, route->rtm_dst_len);
	return MNL_CB_OK;
}

int links_read_local(int netlink, struct subnets *local)
{
	union netlink_request request;
	struct rtmsg *filter = netlink_begin(&request, RTM_GETROUTE, NLM_F_DUMP, sizeof(*filter));

	/* Only then does the kernel apply the filter. A router's other tables can be huge. */
	if (setsockopt(netlink, SOL_NETLINK, NETLINK_GET_STRICT_CHK, &(int){ 1 }, sizeof(int)) < 0)
		return -errno;
	filter->rtm_table = RT_TABLE_LOCAL;
	return netlink_ask(netlink, &request, add_local, local);
}
