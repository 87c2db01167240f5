/* SPDX-License-Identifier: MIT */
/* The policy is a pure function. This file finds out what it needs to know. */
#include "decision.h"

#include <linux/netlink.h>

#include "base/cleanup.h"
#include "base/routing.h"
#include "base/sock.h"
#include "base/sock_diag.h"
#include "publish/forwarding.h"
#include "publish/published.h"

/* The runtime knows only these two types. */
static int type_for_runtime(const struct call *call)
{
	return call->type == SOCK_STREAM ? SOCK_STREAM : SOCK_DGRAM;
}

/* An inherited host socket may be of a protocol that a rule for TCP or UDP does not cover. */
static int protocol_for_rules(const struct call *call)
{
	if (call->kind == SOCKET_OTHER_IP)
		return sock_get(call->sock, SOL_SOCKET, SO_PROTOCOL);
	return call->kind == SOCKET_UDP ? IPPROTO_UDP : IPPROTO_TCP;
}

static bool read_destination(const struct call *call, struct address *to)
{
	if (address_from_raw(to, &call->address, call->program_domain))
		return true;
	/* Unlike TCP, an IPv6 UDP socket takes a plain IPv4 address. */
	return call->kind == SOCKET_UDP && sock_get(call->sock, IPPROTO_IPV6, IPV6_V6ONLY) == 0 &&
	       address_from_raw(to, &call->address, AF_INET);
}

static int read_container_addresses(struct container *container, struct connect_facts *facts)
{
	/* A new worker that has not found the namespace again cannot tell what lies inside. */
	if (!container->netns.cookie)
		return container->journal->netns_cookie ? -EACCES : 0;

	int r = addresses_get(&container->netns.addresses, facts);
	if (r == -ENOBUFS)
		return container_at_limit(container, ADDRESSES_MAX, "addresses");
	return r;
}

/* Whether the destination is another container's published port. */
static void find_shortcut(struct outbound *outbound, const struct address *to,
			  struct connect_facts *facts)
{
	const struct b4ns_endpoint requested = address_to_endpoint(to);
	struct b4ns_endpoint host = { 0 };

	facts->shortcut.kind = outbound->find_shortcut(outbound->shortcut_data, &requested, &host);
	facts->shortcut.to = address_from_endpoint(&host);
	/* Over the host's loopback, the connection needs some other address to come from. */
	if (ip_is_loopback(&facts->shortcut.to.ip) &&
	    !host_addresses_get(&outbound->host_addresses, ip_is_v4(&to->ip)))
		facts->shortcut.kind = B4NS_SHORTCUT_NONE;
}

/* For rules that name `host`. */
static int find_whether_host(struct outbound *outbound, const struct address *to,
			     struct connect_facts *facts)
{
	/* A private network may have an address that the host has too. */
	if (facts->path.kind != B4NS_PATH_PRIVATE) {
		int r = routing_is_local(&outbound->routing, &to->ip, &facts->is_host);

		if (r < 0)
			return r;
	}
	if (facts->shortcut.kind != B4NS_SHORTCUT_REMOTE)
		return 0;
	return routing_is_local(&outbound->routing, &facts->shortcut.to.ip,
				&facts->shortcut.is_host);
}

static int examine_remote_destination(const struct call *call, const struct address *to,
				      struct connect_facts *facts)
{
	struct outbound *outbound = call->container->outbound;
	int r = outbound_find_path(outbound, to, type_for_runtime(call), &facts->path);

	if (r < 0)
		return r;
	r = outbound_add_names(outbound, to, facts);
	if (r < 0)
		return r;
	if (call->type == SOCK_STREAM && outbound->find_shortcut)
		find_shortcut(outbound, to, facts);
	return policy_names_host(outbound->rules) ? find_whether_host(outbound, to, facts) : 0;
}

/* Sets *rule if the container's own server for this address has a host socket. */
static int examine_local_destination(const struct call *call, const struct address *to,
				     const struct publish **rule)
{
	struct published *published = call->container->published;
	const struct in6_addr localhost = ip_loopback(ip_is_v4(&to->ip));
	bool udp = call->kind == SOCKET_UDP;

	if ((call->type != SOCK_STREAM && !udp) ||
	    !policy_publishes(published->policy, to->port, udp))
		return 0;
	/* A socket of the runtime's wins, except on localhost, where health checks connect. */
	if (!ip_equal(&to->ip, &localhost) && published_runtime_has(published, to, call->type))
		return 0;

	int r = published_sweep(call->container);
	if (r < 0)
		return r;
	/* By way of an inner listener, both ends see the addresses that they would natively. */
	if (!udp && container_traps_accept(call->container) &&
	    inner_listeners_serve(&published->inner_listeners, to))
		return 0;
	*rule = bindings_rule_for(&published->bindings, to, udp);
	return 0;
}

/* 1 if a socket in the container's namespace would take the call, and 0 if none would. */
static int has_server_inside(const struct call *call, const struct address *to, int protocol)
{
	struct container *container = call->container;
	int *diag = &container->outbound->diag;

	if (!call_has_switchable_socket(call))
		return 0;
	if (*diag < 0)
		*diag = netns_new_socket(call, AF_NETLINK, SOCK_RAW, NETLINK_SOCK_DIAG);
	if (*diag == -EPROTONOSUPPORT)
		return 0;
	if (*diag < 0)
		return *diag;
	return sock_diag_has_server(*diag, protocol, &(struct address){ 0 }, to,
				    container->netns.addresses.mirror);
}

/*
 * The container gains nothing by changing the answer meanwhile. With a server, the call is made
 * on a socket inside, whatever becomes of that server. Without one, it meets the rules.
 */
static int examine_mirrored_destination(const struct call *call, const struct address *to,
					struct connect_facts *facts)
{
	int r = has_server_inside(call, to, facts->protocol);

	if (r != 0)
		return r;
	facts->passes_mirror = true;
	return examine_remote_destination(call, to, facts);
}

static int ask_policy(const struct call *call, struct decision *decision)
{
	const struct outbound *outbound = call->container->outbound;
	struct connect_facts *facts = &decision->facts;
	struct address *to = &decision->requested;
	const struct publish *own_server = NULL;

	/* The kernel takes the wildcard address for loopback. */
	if (ip_is_any(&to->ip))
		to->ip = ip_loopback(ip_is_v4(&to->ip));

	int r = read_container_addresses(call->container, facts);
	if (r < 0)
		return r;
	facts->protocol = protocol_for_rules(call);
	if (facts->protocol < 0)
		return facts->protocol;
	if (policy_is_local(facts, &to->ip))
		r = examine_local_destination(call, to, &own_server);
	else
		r = examine_remote_destination(call, to, facts);
	if (r == 0 && !own_server && policy_is_mirrored(facts, &to->ip))
		r = examine_mirrored_destination(call, to, facts);
	if (r < 0)
		return r;

	/* Only a default route and another node's port depend on this, so we ask only for them. */
	if (outbound->rules->defaults.targets || facts->shortcut.kind == B4NS_SHORTCUT_REMOTE) {
		r = outbound_is_closed(outbound, type_for_runtime(call), &facts->closed);
		if (r < 0)
			return r;
	}
	decision->verdict =
		policy_connect(outbound->rules, facts, own_server, to, call->program_domain);
	return 0;
}

int decide_connect(const struct call *call, bool is_for_runtime, struct decision *decision)
{
	*decision = (struct decision){ .verdict.kind = VERDICT_INSIDE };

	int r = read_destination(call, &decision->requested) ? ask_policy(call, decision) : 0;
	if (r < 0)
		return r;
	/* The user's routes and the container's own servers come before the runtime's service. */
	if (is_for_runtime && !decision->verdict.targets && !decision->verdict.publish)
		decision->verdict =
			(struct verdict){ .kind = VERDICT_INSIDE, .reason = "a local service" };
	return 0;
}

void decide_target(const struct call *call, struct decision *decision, unsigned index)
{
	decision->facts.target_index = index;
	decision->verdict = policy_connect(call->container->outbound->rules, &decision->facts, NULL,
					   &decision->requested, call->program_domain);
}

int decision_record(const struct call *call, const struct decision *decision, int sock,
		    const struct socket_state *bound)
{
	const struct verdict *verdict = &decision->verdict;
	bool redirected = verdict->targets || verdict->path ||
			  !address_equal(&decision->requested, &verdict->to);
	struct socket_state *state = socket_state_find(call->container, sock);

	if (!state && !redirected && !bound)
		return 0;

	int r = state ? 0 : socket_state_get(call->container, sock, &state);
	if (r < 0)
		return r;
	state->peer = decision->requested;
	state->has_peer = redirected;
	state->failover = decision->failover;
	if (bound) {
		state->local = bound->local;
		state->host_bind = bound->host_bind;
		state->has_ephemeral_port = bound->has_ephemeral_port;
		state->has_local = true;
	}
	return 0;
}

int decide_bind(const struct call *call, struct binding *binding, struct verdict *verdict)
{
	struct container *container = call->container;
	const struct b4ns_policy *policy = container->published->policy;
	struct b4ns_path outside = { .kind = B4NS_PATH_NONE };

	binding->is_forwarded = forwarding_reaches(container, binding);
	/* Only a default --publish and a --forward depend on this. */
	if (policy->defaults.publishes || binding->is_forwarded) {
		int r = outbound_find_path(container->outbound, NULL, call->type, &outside);

		if (r < 0)
			return r;
	}
	binding->network_is_closed = outside.kind == B4NS_PATH_CLOSED;
	/* The network may have a firewall or a proxy, which a host socket would pass. */
	if (outside.kind == B4NS_PATH_INSIDE)
		binding->is_forwarded = false;

	*verdict = policy_bind(policy, &binding->local, binding->v6only, binding->udp,
			       binding->network_is_closed);
	if (verdict->publish && verdict->publish->forwards && !binding->is_forwarded)
		*verdict = (struct verdict){ .kind = VERDICT_INSIDE,
					     .reason = "its forwarded port is relayed" };
	return 0;
}
