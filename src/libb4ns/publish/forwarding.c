/* SPDX-License-Identifier: MIT */
/* The container's own address, as the source and the destination of forwarded connections. */
#include "forwarding.h"

#include "base/cleanup.h"
#include "base/sock.h"
#include "published.h"

/* Where the forwarder sends a client of this family. */
static bool find_destination(struct container *container, const struct publish *rule, bool v4,
			     struct in6_addr *ip)
{
	if (!rule->any_family)
		return netns_own_address(&container->netns, v4, ip);
	return netns_own_address(&container->netns, true, ip) ||
	       netns_own_address(&container->netns, false, ip);
}

static const struct publish *find_rule(const struct b4ns_policy *policy, uint16_t port)
{
	for (size_t i = 0; i < policy_publish_count(policy); i++)
		if (policy->publishes[i].forwards && policy->publishes[i].port == port)
			return &policy->publishes[i];
	return NULL;
}

bool forwarding_reaches(struct container *container, const struct binding *binding)
{
	const struct published *published = container->published;
	const struct publish *rule = find_rule(published->policy, binding->local.port);
	const struct in6_addr *bound = &binding->local.ip;
	struct address to = { .port = binding->local.port };

	if (!rule || binding->udp)
		return false;
	if (!find_destination(container, rule, ip_is_v4(bound), &to.ip))
		return ip_is_any(bound);
	if (binding_covers(binding, &to, false))
		return true;
	/* A server with a socket for each family gets its IPv6 clients with their addresses. */
	return ip_is_any(bound) && bindings_rule_for(&published->bindings, &to, false);
}

bool forwarding_translate(const struct call *call, int sock, struct address *local,
			  struct address *peer)
{
	struct container *container = call->container;
	const struct publish *rule = policy_find_host(container->published->policy, local);

	if (!rule || !rule->forwards)
		return false;

	bool v4 = ip_is_v4(&peer->ip);

	local->port = rule->port;
	/* Servers trust loopback, and a user of the host has had no such trust from them. */
	if (!ip_is_loopback(&peer->ip) && (v4 || call->program_domain == AF_INET6)) {
		netns_own_address(&container->netns, v4, &local->ip);
		return true;
	}
	if (call->program_domain == AF_INET ||
	    (rule->any_family && sock_get(sock, IPPROTO_IPV6, IPV6_V6ONLY) == 0))
		v4 = true;
	if (!netns_own_address(&container->netns, v4, &local->ip))
		local->ip = ip_far(v4);
	peer->ip = local->ip;
	return true;
}

int forwarding_connect(struct container *container, const struct publish *rule, bool v4)
{
	const struct call call = call_of_first_process(container);
	struct address server = { .port = rule->port };
	int r = netns_enter(&call);

	if (r < 0)
		return r;
	if (!find_destination(container, rule, v4, &server.ip))
		return -ENETUNREACH;

	int domain = ip_family(&server.ip);
	const struct raw_address to = address_to_raw(&server, domain);
	cleanup_close int sock = netns_new_tcp_socket_as_owner(&call, domain);

	if (sock < 0)
		return sock;
	if (connect(sock, &to.any, to.length) < 0 && errno != EINPROGRESS)
		return -errno;
	/* As a rule a refusal is here already, and then no relay need be started. */
	r = sock_get(sock, SOL_SOCKET, SO_ERROR);
	return r > 0 ? -r : take_fd(&sock);
}
