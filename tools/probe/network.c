/* SPDX-License-Identifier: MIT */
#include "network.h"

#include <libmnl/libmnl.h>
#include <linux/rtnetlink.h>

#include "base/cleanup.h"
#include "base/endpoint.h"

#define NETLINK_SOCKET (SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC)

union request {
	struct nlmsghdr header;
	char room[128];
};

static struct nlmsghdr *begin(union request *request, uint16_t type, const void *body, size_t size)
{
	*request = (union request){ .room = "" };

	struct nlmsghdr *message = mnl_nlmsg_put_header(request);

	message->nlmsg_type = type;
	message->nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK;
	memcpy(mnl_nlmsg_put_extra_header(message, size), body, size);
	return message;
}

/*
 * The kernel answers as we read, so nothing waits. A new socket has no rest of
 * an earlier answer, and a connected one takes nothing from the container's root.
 */
static int ask(const struct nlmsghdr *request, mnl_cb_t take, void *data)
{
	const struct sockaddr_nl kernel = { AF_NETLINK };
	cleanup_close int sock = socket(AF_NETLINK, NETLINK_SOCKET, NETLINK_ROUTE);
	_Alignas(struct nlmsghdr) char answer[8192];
	int r = MNL_CB_OK;

	if (sock < 0 || connect(sock, (const struct sockaddr *)&kernel, sizeof(kernel)) < 0 ||
	    write(sock, request, request->nlmsg_len) < 0)
		return -errno;
	while (r == MNL_CB_OK) {
		ssize_t n = read(sock, answer, sizeof(answer));

		r = n < 0 ? MNL_CB_ERROR : mnl_cb_run(answer, n, 0, 0, take, data);
	}
	return or_errno(r);
}

/* The value of an attribute, if it has that size, or any with size 0. */
static const void *find(const struct nlmsghdr *message, size_t body, uint16_t type, size_t size)
{
	const struct nlattr *attribute;

	mnl_attr_for_each(attribute, message, body)
	{
		if (mnl_attr_get_type(attribute) == type &&
		    (!size || mnl_attr_get_payload_len(attribute) == size))
			return mnl_attr_get_payload(attribute);
	}
	return NULL;
}

static size_t ip_size(int family)
{
	return family == AF_INET ? sizeof(struct in_addr) : sizeof(struct in6_addr);
}

int network_watch(bool neighbour_table)
{
	const struct sockaddr_nl changes = {
		AF_NETLINK,
		.nl_groups = RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR |
			     RTMGRP_IPV4_ROUTE | RTMGRP_IPV6_ROUTE |
			     (neighbour_table ? RTMGRP_NEIGH : 0),
	};
	cleanup_close int sock = socket(AF_NETLINK, NETLINK_SOCKET, NETLINK_ROUTE);

	if (sock < 0 || bind(sock, (const struct sockaddr *)&changes, sizeof(changes)) < 0)
		return -errno;
	return take_fd(&sock);
}

static int take_link(const struct nlmsghdr *message, void *mac)
{
	const void *found = find(message, sizeof(struct ifinfomsg), IFLA_ADDRESS, ETH_ALEN);

	if (found)
		memcpy(mac, found, ETH_ALEN);
	return MNL_CB_STOP;
}

static int take_address(const struct nlmsghdr *message, void *data)
{
	const struct ifaddrmsg *body = mnl_nlmsg_get_payload(message);
	const int family = body->ifa_family;
	const void *prefix = find(message, sizeof(*body), IFA_ADDRESS, ip_size(family));
	const void *ip = find(message, sizeof(*body), IFA_LOCAL, ip_size(family)) ?: prefix;
	struct network *network = data;

	if (!prefix || (family != AF_INET && family != AF_INET6) ||
	    body->ifa_flags & IFA_F_TENTATIVE)
		return MNL_CB_OK;

	struct interface_address own = { endpoint_make(family, ip, 0),
					 endpoint_make(family, prefix, 0),
					 128 - 8 * ip_size(family) + body->ifa_prefixlen };
	const struct ifinfomsg link = { .ifi_index = (int)body->ifa_index };
	union request request;

	if (endpoint_routable(&own.ip) && own.bits <= 128 &&
	    ask(begin(&request, RTM_GETLINK, &link, sizeof(link)), take_link, own.mac) == 0)
		network->addresses[network->count++] = own;
	return network->count < NETWORK_ADDRESSES_MAX ? MNL_CB_OK : MNL_CB_STOP;
}

int network_read(struct network *network)
{
	union request request;

	begin(&request, RTM_GETADDR, &(struct ifaddrmsg){ 0 }, sizeof(struct ifaddrmsg));
	request.header.nlmsg_flags |= NLM_F_DUMP;
	network->count = 0;
	return ask(&request.header, take_address, network);
}

static bool in_prefix(const struct interface_address *own, const struct b4ns_endpoint *other)
{
	size_t whole = own->bits / 8, rest = own->bits % 8;

	return endpoint_v4(&own->prefix) == endpoint_v4(other) &&
	       memcmp(own->prefix.ip, other->ip, whole) == 0 &&
	       (!rest || (own->prefix.ip[whole] ^ other->ip[whole]) >> (8 - rest) == 0);
}

bool network_adjoins(const struct network *network, const struct b4ns_endpoint *other)
{
	bool adjoins = false;

	for (size_t i = 0; i < network->count; i++) {
		if (endpoint_same_ip(&network->addresses[i].ip, other))
			return false;
		adjoins |= in_prefix(&network->addresses[i], other);
	}
	return adjoins;
}

static int take_route(const struct nlmsghdr *message, void *data)
{
	const struct rtmsg *body = mnl_nlmsg_get_payload(message);
	const void *source = find(message, sizeof(*body), RTA_PREFSRC, ip_size(body->rtm_family));
	const uint32_t *interface = find(message, sizeof(*body), RTA_OIF, sizeof(*interface));

	if (body->rtm_type == RTN_UNICAST && source && interface &&
	    !find(message, sizeof(*body), RTA_GATEWAY, 0) &&
	    !find(message, sizeof(*body), RTA_VIA, 0))
		*(struct route *)data =
			(struct route){ endpoint_make(body->rtm_family, source, 0), *interface };
	return MNL_CB_STOP;
}

bool network_route(const struct b4ns_endpoint *to, struct route *route)
{
	const struct rtmsg body = { endpoint_family(to), .rtm_dst_len = 8 * endpoint_size(to) };
	union request request;
	struct nlmsghdr *message = begin(&request, RTM_GETROUTE, &body, sizeof(body));

	mnl_attr_put(message, RTA_DST, endpoint_size(to), endpoint_bytes(to));
	mnl_attr_put_u8(message, RTA_IP_PROTO, IPPROTO_TCP);
	mnl_attr_put_u16(message, RTA_DPORT, htons(to->port));
	route->interface = 0;
	return ask(message, take_route, route) == 0 && route->interface;
}

static int take_neighbour(const struct nlmsghdr *message, void *wanted)
{
	/* The kernel gives a MAC only for an entry that it would use. */
	const void *mac = find(message, sizeof(struct ndmsg), NDA_LLADDR, ETH_ALEN);

	errno = EHOSTUNREACH;
	return mac && memcmp(mac, wanted, ETH_ALEN) == 0 ? MNL_CB_STOP : MNL_CB_ERROR;
}

bool network_resolves(const struct route *route, const struct b4ns_endpoint *to,
		      const uint8_t mac[ETH_ALEN])
{
	const struct ndmsg body = { endpoint_family(to), .ndm_ifindex = (int)route->interface };
	union request request;
	struct nlmsghdr *message = begin(&request, RTM_GETNEIGH, &body, sizeof(body));

	mnl_attr_put(message, NDA_DST, endpoint_size(to), endpoint_bytes(to));
	return ask(message, take_neighbour, (void *)mac) == 0;
}
