/* SPDX-License-Identifier: MIT */
/* rtnetlink dumps, each with the callback that reads its messages. */
#include "links.h"

#include <linux/fib_rules.h>
#include <linux/net_namespace.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/netlink.h"
#include "interface/device.h"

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
	bool veth = is_kind(message, "veth");

	if (device_is_ours(message)) {
		links->interface = link->ifi_index;
		return MNL_CB_OK;
	}
	if ((link->ifi_flags & (IFF_UP | IFF_LOOPBACK)) != IFF_UP)
		return MNL_CB_OK;
	links->any_up = true;
	if (link->ifi_type != ARPHRD_ETHER)
		return MNL_CB_OK;
	if (is_kind(message, "tun") && (!links->tap || link->ifi_index < links->tap))
		links->tap = link->ifi_index;
	if (veth && peer && links->peer_netnsid < 0)
		links->peer_netnsid = (int)mnl_attr_get_u32(peer);
	if (links->count < ARRAY_SIZE(links->ethernet))
		links->ethernet[links->count++] =
			(struct link){ .index = link->ifi_index, .is_veth = veth };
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

bool links_netns_has_id(int netlink, int netns, int netnsid)
{
	union netlink_request request;
	int found = NETNSA_NSID_NOT_ASSIGNED;

	if (netnsid < 0)
		return false;
	netlink_begin(&request, RTM_GETNSID, 0, sizeof(struct rtgenmsg));
	mnl_attr_put_u32(&request.header, NETNSA_FD, netns);
	return netlink_ask(netlink, &request, read_netnsid, &found) == 0 && found == netnsid;
}

/* A route to 0.0.0.0/0 or ::/0 has no address attribute. */
static struct subnet subnet_of(const struct nlattr *address, int family, unsigned bits)
{
	bool v4 = family != AF_INET6;

	return (struct subnet){
		.ip = address ? netlink_get_ip(address) : ip_any(v4),
		.bits = v4 ? IPV4_PREFIX_BITS + bits : bits,
	};
}

static bool is_veth(const struct links *links, int index)
{
	for (size_t i = 0; i < links->count; i++)
		if (links->ethernet[i].index == index)
			return links->ethernet[i].is_veth;
	return false;
}

struct subnet_dump {
	const struct links *links;
	struct network_info *info;
};

static int add_subnet(const struct nlmsghdr *message, void *data)
{
	const struct subnet_dump *dump = data;
	struct network_info *info = dump->info;
	const struct ifaddrmsg *header = mnl_nlmsg_get_payload(message);
	const struct nlattr *address = netlink_find(message, sizeof(*header), IFA_ADDRESS);

	if (!address || header->ifa_scope != RT_SCOPE_UNIVERSE ||
	    !is_veth(dump->links, (int)header->ifa_index))
		return MNL_CB_OK;
	if (info->private_count < ARRAY_SIZE(info->private_subnets))
		info->private_subnets[info->private_count++] =
			subnet_of(address, header->ifa_family, header->ifa_prefixlen);
	return MNL_CB_OK;
}

int links_add_subnets(int netlink, const struct links *links, struct network_info *info)
{
	struct subnet_dump dump = { .links = links, .info = info };
	union netlink_request request;

	netlink_begin(&request, RTM_GETADDR, NLM_F_DUMP, sizeof(struct ifaddrmsg));
	return netlink_ask(netlink, &request, add_subnet, &dump);
}

/* Whether a rule with this attribute treats route_get's lookup as it would a real connection. */
static bool lookup_covers(uint16_t attribute)
{
	switch (attribute) {
	/* Selectors whose value the lookup has. */
	case FRA_DST:
	case FRA_IP_PROTO:
	case FRA_DPORT_RANGE:
	case FRA_DPORT_MASK_ATTRIBUTE:
	case FRA_IIFNAME:
	/* These are no selectors. */
	case FRA_PRIORITY:
	case FRA_TABLE:
	case FRA_GOTO:
	case FRA_PROTOCOL:
	case FRA_PAD:
	case FRA_SUPPRESS_PREFIXLEN:
	case FRA_SUPPRESS_IFGROUP:
		return true;
	default:
		return false;
	}
}

static int check_rule(const struct nlmsghdr *message, void *data)
{
	bool *has_selectors = data;
	const struct fib_rule_hdr *rule = mnl_nlmsg_get_payload(message);
	const struct nlattr *attribute;

	if (rule->tos)
		*has_selectors = true;
	mnl_attr_for_each(attribute, message, sizeof(*rule))
	{
		if (!lookup_covers(mnl_attr_get_type(attribute)))
			*has_selectors = true;
	}
	return MNL_CB_OK;
}

int links_check_routing_rules(int netlink, bool *has_selectors)
{
	union netlink_request request;

	netlink_begin(&request, RTM_GETRULE, NLM_F_DUMP, sizeof(struct fib_rule_hdr));

	int r = netlink_ask(netlink, &request, check_rule, has_selectors);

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

	/* The kernel filters a dump only with strict checking, and other tables can be huge. */
	if (setsockopt(netlink, SOL_NETLINK, NETLINK_GET_STRICT_CHK, &(int){ 1 }, sizeof(int)) < 0)
		return -errno;
	filter->rtm_table = RT_TABLE_LOCAL;
	return netlink_ask(netlink, &request, add_local, local);
}
