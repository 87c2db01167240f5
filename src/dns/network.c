/* SPDX-License-Identifier: MIT */
/* The addresses, routes, rules and sockets that bring port 53 of any resolver to the relay. */
#include "network.h"

#include <ifaddrs.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/sock.h"
#include "cli/log.h"
#include "interface/changes.h"

#define DNS_TABLE 53 /* a routing table in which every address is local */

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

/*
 * getaddrinfo sorts its results by which have a route. With one for IPv4 alone that family comes
 * first, which suits the many hosts that have an IPv6 address and no way out for it.
 */
static int add_default_route(int netlink)
{
	const struct subnet everything = subnet_everything(true);
	union netlink_request request;

	change_begin_route(&request, RTM_NEWROUTE, RT_TABLE_MAIN, LOOPBACK_INDEX, &everything);

	/* The route leads nowhere. With an MTU this small, a send fails with ENETUNREACH. */
	struct nlattr *metrics = mnl_attr_nest_start(&request.header, RTA_METRICS);

	mnl_attr_put_u32(&request.header, RTAX_MTU, 1);
	mnl_attr_nest_end(&request.header, metrics);

	int r = change_apply(netlink, &request);

	if (r < 0)
		return r;
	/* A SYN that took it would never be answered. */
	change_begin_rule(&request, AF_INET, IPPROTO_TCP, PRIORITY_NO_TCP, RT_TABLE_UNSPEC);
	return change_apply(netlink, &request);
}

int network_add_placeholders(int netlink, struct families families)
{
	int r = families.ipv4 ? change_add_placeholder(netlink, true) : 0;

	if (r < 0)
		return r;
	return families.ipv6 ? change_add_placeholder(netlink, false) : 0;
}

int network_configure(int netlink, struct families families)
{
	int r = change_link_up(netlink, LOOPBACK_INDEX);

	if (r < 0)
		return r;
	r = network_add_placeholders(netlink, families);
	if (r < 0)
		return r;
	return families.ipv4 ? add_default_route(netlink) : 0;
}

static int fill_dns_table(int netlink, bool v4)
{
	const struct subnet everything = subnet_everything(v4);
	const struct in6_addr loopback = ip_loopback(v4);
	union netlink_request request;
	struct rtmsg *route =
		change_begin_route(&request, RTM_NEWROUTE, DNS_TABLE, LOOPBACK_INDEX, &everything);

	route->rtm_type = RTN_LOCAL;
	route->rtm_scope = RT_SCOPE_HOST;
	/* Clients get a source address to which the answer can be routed. */
	netlink_put_ip(&request.header, RTA_PREFSRC, &loopback);
	return change_apply(netlink, &request);
}

/* Delivers locally what one protocol sends to port 53 of this address, and no other traffic. */
static int redirect(int netlink, const struct in6_addr *ip, uint8_t protocol)
{
	const struct fib_rule_port_range ports = { .start = DNS_PORT, .end = DNS_PORT };
	int r = fill_dns_table(netlink, ip_is_v4(ip));

	if (r < 0)
		return r;

	union netlink_request request;
	struct fib_rule_hdr *rule =
		change_begin_rule(&request, ip_family(ip), protocol, PRIORITY_DNS, DNS_TABLE);

	rule->dst_len = 8 * ip_size(ip);
	mnl_attr_put(&request.header, FRA_DPORT_RANGE, sizeof(ports), &ports);
	netlink_put_ip(&request.header, FRA_DST, ip);
	return change_apply(netlink, &request);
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

static int open_socket(int netlink, const struct resolver *resolver, int type)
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
		r = redirect(netlink, &ip, tcp ? IPPROTO_TCP : IPPROTO_UDP);
	return r < 0 ? r : take_fd(&sock);
}

/* Appends a UDP and a TCP socket. The first is kept if the second fails. */
static int open_sockets(int netlink, const struct resolver *resolver, int *sockets, size_t *count)
{
	static const int types[] = { SOCK_DGRAM, SOCK_STREAM };

	for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
		int sock = open_socket(netlink, resolver, types[i]);

		if (sock < 0)
			return sock;
		sockets[(*count)++] = sock;
	}
	return 0;
}

size_t network_listen(int netlink, const struct resolvers *resolvers, int *sockets)
{
	size_t count = 0;

	for (size_t i = 0; i < resolvers->count; i++) {
		const struct resolver *resolver = &resolvers->list[i];
		int r = open_sockets(netlink, resolver, sockets, &count);

		if (r == 0)
			log_debug("relaying DNS at %s", resolver->name);
		else if (r == -EADDRINUSE) /* by the relay itself, or a name server of the pod's */
			log_debug("another serves DNS at %s", resolver->name);
		else
			log_warning("cannot relay DNS at %s: %s", resolver->name, strerror(-r));
	}
	return count;
}
