/* SPDX-License-Identifier: MIT */
/* The addresses, routes, rules and sockets that bring port 53 of any resolver to the relay. */
#include "network.h"

#include <ifaddrs.h>
#include <linux/fib_rules.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/netlink.h"
#include "base/sock.h"
#include "cli/log.h"

#define LOOPBACK_INDEX 1 /* in every network namespace */
#define DNS_TABLE 53	 /* a routing table in which every address is local */

/* Of our rules. Those that redirect come first, even if they are added later. */
#define PRIORITY_REDIRECT 53
#define PRIORITY_UNREACHABLE 54

/* No real destination has these: RFC 7600's dummy, and one from RFC 6666's discard block. */
#define PLACEHOLDER_IPV4 "192.0.0.8"
#define PLACEHOLDER_IPV6 "100::8"

int network_families(struct families *families, struct b4ns_error *error)
{
	struct ifaddrs *list;

	*families = (struct families){ 0 };
	if (getifaddrs(&list) < 0)
		return error_set(error, -errno, "cannot list the host's addresses: %m");
	for (const struct ifaddrs *entry = list; entry; entry = entry->ifa_next) {
		struct address address;

		if (!address_from_sockaddr(&address, entry->ifa_addr) ||
		    ip_is_loopback(&address.ip))
			continue;
		if (entry->ifa_addr->sa_family == AF_INET)
			families->ipv4 = true;
		else if (!IN6_IS_ADDR_LINKLOCAL(&address.ip))
			families->ipv6 = true;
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
	for (const struct ifaddrs *entry = list; entry; entry = entry->ifa_next) {
		if (!(entry->ifa_flags & IFF_UP))
			continue;
		if (entry->ifa_flags & IFF_LOOPBACK)
			loopback = true;
		else
			other = true;
	}
	freeifaddrs(list);
	return loopback && !other;
}

static int apply(union netlink_request *request)
{
	cleanup_close int netlink = netlink_open(NETLINK_ROUTE, 0);

	if (netlink < 0)
		return netlink;

	int r = netlink_ask(netlink, request, NULL, NULL);

	/* Another container of the pod may have made the same change. */
	return r == -EEXIST ? 0 : r;
}

static int bring_up_loopback(void)
{
	union netlink_request request;
	struct ifinfomsg *link = netlink_begin(&request, RTM_NEWLINK, 0, sizeof(*link));

	link->ifi_index = LOOPBACK_INDEX;
	link->ifi_flags = IFF_UP;
	link->ifi_change = IFF_UP;
	return apply(&request);
}

static int add_address(const char *text)
{
	union netlink_request request;
	struct ifaddrmsg *address =
		netlink_begin(&request, RTM_NEWADDR, NLM_F_CREATE, sizeof(*address));
	struct in6_addr ip;

	ip_parse(&ip, text);
	address->ifa_family = ip_family(&ip);
	address->ifa_prefixlen = 8 * ip_size(&ip);
	address->ifa_flags = IFA_F_NODAD;
	address->ifa_index = LOOPBACK_INDEX;
	netlink_put_ip(&request.header, IFA_LOCAL, &ip);
	return apply(&request);
}

/* A table's default route, through loopback. */
static struct rtmsg *begin_route(union netlink_request *request, int family, uint8_t table)
{
	struct rtmsg *route = netlink_begin(request, RTM_NEWROUTE, NLM_F_CREATE, sizeof(*route));

	route->rtm_family = family;
	route->rtm_protocol = RTPROT_STATIC;
	route->rtm_table = table;
	mnl_attr_put_u32(&request->header, RTA_OIF, LOOPBACK_INDEX);
	return route;
}

static struct fib_rule_hdr *begin_rule(union netlink_request *request, int family, uint8_t protocol,
				       uint32_t priority)
{
	struct fib_rule_hdr *rule =
		netlink_begin(request, RTM_NEWRULE, NLM_F_CREATE | NLM_F_EXCL, sizeof(*rule));

	rule->family = family;
	mnl_attr_put_u32(&request->header, FRA_PRIORITY, priority);
	mnl_attr_put_u8(&request->header, FRA_IP_PROTO, protocol);
	return rule;
}

/*
 * getaddrinfo sorts its results by which have a route. With one for IPv4 alone that family comes
 * first, which suits the many hosts that have an IPv6 address and no way out for it.
 */
static int add_default_route(void)
{
	union netlink_request request;
	struct rtmsg *route = begin_route(&request, AF_INET, RT_TABLE_MAIN);

	route->rtm_type = RTN_UNICAST;
	route->rtm_scope = RT_SCOPE_LINK;

	int r = apply(&request);

	if (r < 0)
		return r;

	/* The route leads nowhere: a SYN that took it would never be answered. */
	struct fib_rule_hdr *rule =
		begin_rule(&request, AF_INET, IPPROTO_TCP, PRIORITY_UNREACHABLE);

	rule->action = FR_ACT_UNREACHABLE;
	return apply(&request);
}

int network_add_placeholders(struct families families)
{
	int r = families.ipv4 ? add_address(PLACEHOLDER_IPV4) : 0;

	if (r < 0)
		return r;
	return families.ipv6 ? add_address(PLACEHOLDER_IPV6) : 0;
}

static int configure(struct families families)
{
	int r = bring_up_loopback();

	if (r < 0)
		return r;
	r = network_add_placeholders(families);
	if (r < 0)
		return r;
	return families.ipv4 ? add_default_route() : 0;
}

int network_configure(struct families families, struct b4ns_error *error)
{
	int r = configure(families);

	return r < 0 ? error_set(error, r, "cannot set up the network namespace: %m") : 0;
}

static int fill_dns_table(int family)
{
	const struct in6_addr loopback = ip_loopback(family == AF_INET);
	union netlink_request request;
	struct rtmsg *route = begin_route(&request, family, DNS_TABLE);

	route->rtm_type = RTN_LOCAL;
	route->rtm_scope = RT_SCOPE_HOST;
	/* Clients get a source address to which the answer can be routed. */
	netlink_put_ip(&request.header, RTA_PREFSRC, &loopback);
	return apply(&request);
}

/* Delivers locally what one protocol sends to port 53 of this address, and no other traffic. */
static int redirect(const struct in6_addr *ip, uint8_t protocol)
{
	const struct fib_rule_port_range ports = { .start = DNS_PORT, .end = DNS_PORT };
	int r = fill_dns_table(ip_family(ip));

	if (r < 0)
		return r;

	union netlink_request request;
	struct fib_rule_hdr *rule =
		begin_rule(&request, ip_family(ip), protocol, PRIORITY_REDIRECT);

	rule->action = FR_ACT_TO_TBL;
	rule->table = DNS_TABLE;
	rule->dst_len = 8 * ip_size(ip);
	mnl_attr_put(&request.header, FRA_DPORT_RANGE, sizeof(ports), &ports);
	netlink_put_ip(&request.header, FRA_DST, ip);
	return apply(&request);
}

static int bind_inside(int sock, const struct resolver *resolver, bool tcp)
{
	struct resolver inside = *resolver;
	/* This lets it bind to, and answer from, an address that the namespace does not have. */
	int r = sock_set(sock, SOL_IP, IP_TRANSPARENT, !resolver->loopback);

	if (r < 0)
		return r;
	/*
	 * Not for UDP, where a server inside would share the port unnoticed, and receive nothing.
	 */
	r = sock_set(sock, SOL_SOCKET, SO_REUSEADDR, tcp);
	if (r < 0)
		return r;
	/* A link-local address needs an interface, and the host's are not here. */
	if (inside.address.any.sa_family == AF_INET6)
		inside.address.in6.sin6_scope_id = LOOPBACK_INDEX;
	return or_errno(bind(sock, &inside.address.any, inside.length));
}

static int open_socket(const struct resolver *resolver, int type)
{
	const struct in6_addr ip = resolver_ip(resolver);
	const bool tcp = type == SOCK_STREAM;
	cleanup_close int sock = socket(ip_family(&ip), type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (sock < 0)
		return -errno;

	int r = bind_inside(sock, resolver, tcp);

	if (r < 0)
		return r;
	if (tcp && listen(sock, SOMAXCONN) < 0)
		return -errno;
	if (!resolver->loopback)
		r = redirect(&ip, tcp ? IPPROTO_TCP : IPPROTO_UDP);
	return r < 0 ? r : take_fd(&sock);
}

/* Appends a UDP and a TCP socket. The first is kept if the second fails. */
static int open_sockets(const struct resolver *resolver, int *sockets, size_t *count)
{
	static const int types[] = { SOCK_DGRAM, SOCK_STREAM };

	for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
		int sock = open_socket(resolver, types[i]);

		if (sock < 0)
			return sock;
		sockets[(*count)++] = sock;
	}
	return 0;
}

size_t network_listen(const struct resolvers *resolvers, int *sockets)
{
	size_t count = 0;

	for (size_t i = 0; i < resolvers->count; i++) {
		const struct resolver *resolver = &resolvers->list[i];
		int r = open_sockets(resolver, sockets, &count);

		if (r == 0)
			log_debug("relaying DNS at %s", resolver->name);
		else if (r == -EADDRINUSE) /* by the relay itself, or a name server of the pod's */
			log_debug("another serves DNS at %s", resolver->name);
		else
			log_warning("cannot relay DNS at %s: %s", resolver->name, strerror(-r));
	}
	return count;
}
