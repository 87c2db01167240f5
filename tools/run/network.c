/* SPDX-License-Identifier: MIT */
/* The new network namespace has loopback alone, dressed so that getaddrinfo works as outside. */
#include <arpa/inet.h>
#include <ifaddrs.h>
#include <libmnl/libmnl.h>
#include <linux/rtnetlink.h>
#include <net/if.h>

#include "cleanup.h"
#include "log.h"
#include "run.h"

#define LOOPBACK_INDEX 1 /* in every network namespace */

/* Addresses that no real destination has: RFC 7600's dummy, and one from RFC 6666's discard block.
 */
#define PLACEHOLDER_IPV4 "192.0.0.8"
#define PLACEHOLDER_IPV6 "100::8"

union message {
	struct nlmsghdr header;
	char space[512];
};

int network_families(struct families *families, struct b4ns_error *error)
{
	struct ifaddrs *list;

	*families = (struct families){ 0 };
	if (getifaddrs(&list) < 0)
		return describe_failure(error, -errno, "cannot list the host's addresses: %m");
	for (const struct ifaddrs *entry = list; entry; entry = entry->ifa_next) {
		const struct sockaddr_in *in = (void *)entry->ifa_addr;
		const struct sockaddr_in6 *in6 = (void *)entry->ifa_addr;

		if (in && in->sin_family == AF_INET)
			families->ipv4 |= ntohl(in->sin_addr.s_addr) >> 24 != IN_LOOPBACKNET;
		else if (in6 && in6->sin6_family == AF_INET6)
			families->ipv6 |= !IN6_IS_ADDR_LOOPBACK(&in6->sin6_addr) &&
					  !IN6_IS_ADDR_LINKLOCAL(&in6->sin6_addr);
	}
	freeifaddrs(list);
	return 0;
}

/* Returns the zeroed fixed part of a request. */
static void *begin(union message *message, uint16_t type, uint16_t flags, size_t size)
{
	*message = (union message){ .space = { 0 } };
	mnl_nlmsg_put_header(message);
	message->header.nlmsg_type = type;
	message->header.nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK | flags;
	return mnl_nlmsg_put_extra_header(&message->header, size);
}

static int submit(union message *message)
{
	struct mnl_socket *netlink = mnl_socket_open2(NETLINK_ROUTE, SOCK_CLOEXEC);

	if (!netlink)
		return -errno;

	int r = or_errno(mnl_socket_sendto(netlink, message, message->header.nlmsg_len));

	if (r >= 0)
		r = or_errno(mnl_socket_recvfrom(netlink, message, sizeof(*message)));
	if (r >= 0)
		r = or_errno(mnl_cb_run(message, r, 0, 0, NULL, NULL));
	mnl_socket_close(netlink);
	return r;
}

static size_t address_size(int family)
{
	return family == AF_INET ? sizeof(struct in_addr) : sizeof(struct in6_addr);
}

static int raise_loopback(void)
{
	union message message;
	struct ifinfomsg *link = begin(&message, RTM_NEWLINK, 0, sizeof(*link));

	link->ifi_index = LOOPBACK_INDEX;
	link->ifi_flags = link->ifi_change = IFF_UP;
	return submit(&message);
}

static int add_address(int family, const char *text)
{
	union message message;
	struct ifaddrmsg *address = begin(&message, RTM_NEWADDR, NLM_F_CREATE, sizeof(*address));
	struct in6_addr bytes;

	inet_pton(family, text, &bytes);
	address->ifa_family = family;
	address->ifa_prefixlen = 8 * address_size(family);
	address->ifa_flags = IFA_F_NODAD;
	address->ifa_index = LOOPBACK_INDEX;
	mnl_attr_put(&message.header, IFA_LOCAL, address_size(family), &bytes);
	return submit(&message);
}

/* A route through loopback: a local one for one address, or with NULL the default route. */
static int add_route(int family, const void *local)
{
	union message message;
	struct rtmsg *route = begin(&message, RTM_NEWROUTE, NLM_F_CREATE, sizeof(*route));

	route->rtm_family = family;
	route->rtm_protocol = RTPROT_STATIC;
	route->rtm_table = local ? RT_TABLE_LOCAL : RT_TABLE_MAIN;
	route->rtm_type = local ? RTN_LOCAL : RTN_UNICAST;
	route->rtm_scope = local ? RT_SCOPE_HOST : RT_SCOPE_LINK;
	mnl_attr_put_u32(&message.header, RTA_OIF, LOOPBACK_INDEX);
	if (local) {
		route->rtm_dst_len = 8 * address_size(family);
		mnl_attr_put(&message.header, RTA_DST, address_size(family), local);
	}
	return submit(&message);
}

/*
 * AI_ADDRCONFIG drops a family that has no address but loopback's. getaddrinfo
 * then sorts by which results have a route, and with one for IPv4 alone that
 * family comes first: a host with an IPv6 address often has no way out for it.
 */
int network_configure(struct families families, struct b4ns_error *error)
{
	int r = raise_loopback();

	if (r >= 0 && families.ipv4)
		r = add_address(AF_INET, PLACEHOLDER_IPV4);
	if (r >= 0 && families.ipv4)
		r = add_route(AF_INET, NULL);
	if (r >= 0 && families.ipv6)
		r = add_address(AF_INET6, PLACEHOLDER_IPV6);
	return r < 0 ? describe_failure(error, r, "cannot set up the network namespace: %m") : 0;
}

/* Not an address on lo: with that, --ignore=auto would keep all of the resolver's ports inside. */
int network_capture(const struct resolver *resolver)
{
	if (resolver->address.any.sa_family == AF_INET)
		return add_route(AF_INET, &resolver->address.in.sin_addr);
	return add_route(AF_INET6, &resolver->address.in6.sin6_addr);
}
