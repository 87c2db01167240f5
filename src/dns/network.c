/* SPDX-License-Identifier: MIT */
#include "network.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <libmnl/libmnl.h>
#include <linux/fib_rules.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <string.h>

#include "base/cleanup.h"
#include "cli/log.h"

#define LOOPBACK_INDEX 1 /* in every network namespace */
#define DNS_TABLE 53	 /* a routing table, and the priority of our rules */

/* No real destination has these: RFC 7600's dummy, and one from RFC 6666's discard block. */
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

/* Links that are down do not count: a tunnel module puts one in every namespace. */
int network_is_loopback_alone(void)
{
	struct ifaddrs *list;
	bool loopback = false, other = false;

	if (getifaddrs(&list) < 0)
		return -errno;
	for (const struct ifaddrs *entry = list; entry; entry = entry->ifa_next)
		if (entry->ifa_flags & IFF_UP)
			*(entry->ifa_flags & IFF_LOOPBACK ? &loopback : &other) = true;
	freeifaddrs(list);
	return loopback && !other;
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
	return r == -EEXIST ? 0 : r; /* done for another container of the pod */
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

/* The default route of a table, through loopback. In DNS_TABLE, it makes every address local. */
static int add_route(int family, uint8_t table)
{
	union message message;
	struct rtmsg *route = begin(&message, RTM_NEWROUTE, NLM_F_CREATE, sizeof(*route));
	const in_addr_t loopback = htonl(INADDR_LOOPBACK);

	route->rtm_family = family;
	route->rtm_protocol = RTPROT_STATIC;
	route->rtm_table = table;
	route->rtm_type = table == DNS_TABLE ? RTN_LOCAL : RTN_UNICAST;
	route->rtm_scope = table == DNS_TABLE ? RT_SCOPE_HOST : RT_SCOPE_LINK;
	mnl_attr_put_u32(&message.header, RTA_OIF, LOOPBACK_INDEX);
	/* The answer needs a way back to the source. */
	if (table == DNS_TABLE)
		mnl_attr_put(&message.header, RTA_PREFSRC, address_size(family),
			     family == AF_INET ? (const void *)&loopback : &in6addr_loopback);
	return submit(&message);
}

static struct fib_rule_hdr *begin_rule(union message *message, int family, uint8_t protocol,
				       uint8_t action)
{
	struct fib_rule_hdr *rule =
		begin(message, RTM_NEWRULE, NLM_F_CREATE | NLM_F_EXCL, sizeof(*rule));

	rule->family = family;
	rule->action = action;
	/* What is captured, even later, comes before what is unreachable. */
	mnl_attr_put_u32(&message->header, FRA_PRIORITY, DNS_TABLE + (action != FR_ACT_TO_TBL));
	mnl_attr_put_u8(&message->header, FRA_IP_PROTO, protocol);
	return rule;
}

/* The route is only for show: a SYN that took it would never be answered. */
static int add_default_route(void)
{
	union message message;
	int r = add_route(AF_INET, RT_TABLE_MAIN);

	begin_rule(&message, AF_INET, IPPROTO_TCP, FR_ACT_UNREACHABLE);
	return r < 0 ? r : submit(&message);
}

int network_add_placeholders(struct families families)
{
	int r = families.ipv4 ? add_address(AF_INET, PLACEHOLDER_IPV4) : 0;

	return r >= 0 && families.ipv6 ? add_address(AF_INET6, PLACEHOLDER_IPV6) : r;
}

/*
 * getaddrinfo sorts by which results have a route, and with one for IPv4 alone
 * that family comes first: a host with an IPv6 address often has no way out for it.
 */
int network_configure(struct families families, struct b4ns_error *error)
{
	int r = raise_loopback();

	if (r >= 0)
		r = network_add_placeholders(families);
	if (r >= 0 && families.ipv4)
		r = add_default_route();
	return r < 0 ? describe_failure(error, r, "cannot set up the network namespace: %m") : 0;
}

/* Makes one protocol to the resolver's port 53 arrive inside, and nothing else that goes to it. */
static int capture(const struct resolver *resolver, uint8_t protocol)
{
	const struct fib_rule_port_range ports = { DNS_PORT, DNS_PORT };
	int family = resolver->address.any.sa_family;
	union message message;
	struct fib_rule_hdr *rule = begin_rule(&message, family, protocol, FR_ACT_TO_TBL);

	rule->dst_len = 8 * address_size(family);
	rule->table = DNS_TABLE;
	mnl_attr_put(&message.header, FRA_DPORT_RANGE, sizeof(ports), &ports);
	mnl_attr_put(&message.header, FRA_DST, address_size(family),
		     family == AF_INET ? (const void *)&resolver->address.in.sin_addr
				       : &resolver->address.in6.sin6_addr);

	int r = add_route(family, DNS_TABLE);

	return r < 0 ? r : submit(&message);
}

static int open_socket(const struct resolver *resolver, int type)
{
	struct resolver inside = *resolver;
	const struct sockaddr *address = &inside.address.any;
	cleanup_close int sock = socket(address->sa_family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	const int stream = type == SOCK_STREAM, foreign = !resolver->loopback;

	/* A link-local address needs an interface, and the host's are not here. */
	if (address->sa_family == AF_INET6)
		inside.address.in6.sin6_scope_id = LOOPBACK_INDEX;
	/*
	 * Transparency lets it answer from an address that is not the namespace's. UDP gets
	 * no SO_REUSEADDR: a server inside would share the port unnoticed, and hear nothing.
	 */
	if (sock < 0 || setsockopt(sock, SOL_IP, IP_TRANSPARENT, &foreign, sizeof(foreign)) < 0 ||
	    setsockopt(sock, SOL_SOCKET, SO_REUSEADDR, &stream, sizeof(stream)) < 0 ||
	    bind(sock, address, resolver->length) < 0 || (stream && listen(sock, SOMAXCONN) < 0))
		return -errno;

	int r = foreign ? capture(resolver, stream ? IPPROTO_TCP : IPPROTO_UDP) : 0;

	return r < 0 ? r : take_fd(&sock);
}

size_t network_listen(const struct resolvers *resolvers, int *sockets)
{
	size_t count = 0;

	for (size_t i = 0; i < resolvers->count; i++) {
		const struct resolver *resolver = &resolvers->list[i];
		int r = open_socket(resolver, SOCK_DGRAM);

		if (r >= 0) {
			sockets[count++] = r;
			r = open_socket(resolver, SOCK_STREAM);
		}
		if (r >= 0)
			sockets[count++] = r;
		/* The relay may be there already, or a name server of the pod's own. */
		if (r >= 0 || r == -EADDRINUSE)
			log_debug("%s DNS at %s", r < 0 ? "another serves" : "relaying",
				  resolver->name);
		else
			log_warning("cannot relay DNS at %s: %s", resolver->name, strerror(-r));
	}
	return count;
}

size_t network_listen_as_host(int *sockets)
{
	struct resolvers resolvers;

	resolvers_read(&resolvers);
	return network_listen(&resolvers, sockets);
}
