/* SPDX-License-Identifier: MIT */
/* The addresses that getsockname has given, and the sockets that are bound to them. */
#include "host_address.h"

#include <errno.h>
#include <sys/param.h>

#include "base/routing.h"
#include "base/sock.h"
#include "publish/bind_inside.h"
#include "publish/published.h"

static bool is_noted(const struct journal_header *journal, const struct in6_addr *ip)
{
	for (size_t i = 0; i < MIN(journal->reported_count, REPORTED_MAX); i++)
		if (ip_equal(&journal->reported[i], ip))
			return true;
	return false;
}

static void note(const struct container *container, const struct in6_addr *ip)
{
	struct journal_header *journal = container->journal;

	if (ip_is_routable(ip) && !is_noted(journal, ip))
		journal->reported[journal->reported_count++ % REPORTED_MAX] = *ip;
}

void host_address_note_shown(const struct call *call, const struct in6_addr *ip)
{
	const struct in6_addr made_up = ip_far(ip_is_v4(ip)); /* see forwarding_translate */

	/* Any other is one that the program has bound, and under IP_FREEBIND that can be any. */
	if (ip_equal(ip, &call->local.ip) || ip_equal(ip, &made_up))
		note(call->container, ip);
}

void host_address_note_source(const struct call *call)
{
	struct address local;

	if (call->netns == NETNS_HOST && call_has_ip_socket(call) &&
	    sock_local(call->sock, &local) == 0)
		note(call->container, &local.ip);
}

static int was_reported(const struct container *container, const struct in6_addr *ip,
			bool *reported)
{
	*reported = is_noted(container->journal, ip);
	if (*reported || (container->flags & B4NS_TRAP_NAMES) ||
	    !(b4ns_policy_traps(container->published->policy) & B4NS_TRAP_NAMES))
		return 0;
	/* Without that trap we never see at which address a published port was reached. */
	return routing_is_local(&container->outbound->routing, ip, reported);
}

static void replace_ip(struct call *call, const struct address *address)
{
	if (call->address.any.sa_family == AF_INET)
		call->address.in.sin_addr.s_addr = address->ip.s6_addr32[3];
	else
		call->address.in6.sin6_addr = address->ip;
}

/* Returns whether the address is one of the host's. If so, the call's can now be bound inside. */
static int make_bindable(struct call *call, const struct address *local)
{
	struct container *container = call->container;
	struct addresses *addresses = &container->netns.addresses;
	struct connect_facts facts;
	bool reported;

	int r = addresses_get(addresses, &facts);
	/* Past the limit the kernel can still judge the bind. */
	if (r < 0)
		return r == -ENOBUFS ? false : r;
	for (size_t i = 0; i < facts.count; i++)
		if (ip_equal(&facts.addresses[i].ip, &local->ip))
			return facts.addresses[i].is_mirrored;

	r = was_reported(container, &local->ip, &reported);
	if (r < 0 || !reported)
		return r;

	const struct address own = { .ip = addresses->on_link[ip_is_v4(&local->ip)] };

	if (ip_is_routable(&own.ip)) {
		container->journal->has_substituted_address = true;
		replace_ip(call, &own);
		return true;
	}
	r = addresses_mirror(call, &local->ip);
	return r < 0 ? r : true;
}

static int record(const struct call *call, struct address local)
{
	struct socket_state *state;
	struct address bound;

	int r = socket_state_get(call->container, call->sock, &state);
	if (r < 0)
		return r;
	if (!local.port && sock_local(call->sock, &bound) == 0)
		local.port = bound.port;
	state->host_bind = (struct host_bind){ .address = local, .type = call->type };
	return 0;
}

int host_address_bind(struct call *call, call_handler *bind)
{
	const struct raw_address given = call->address;
	struct address local;

	if (call->netns == NETNS_OTHER || !call->container->netns.cookie ||
	    !bind_read_address(call, &local) || !ip_is_routable(&local.ip))
		return bind(call);

	int is_hosts = make_bindable(call, &local);
	if (is_hosts < 0)
		return is_hosts;

	int r = bind(call);

	/* A restart of the call is recognised by its address. */
	call->address = given;
	return r == 0 && is_hosts ? record(call, local) : r;
}

/* A socket that has connected on the host takes no connections. */
static bool is_bound(const struct container *container, const struct address *to, int type)
{
	for (const struct socket_state *s = NULL;
	     (s = b4ns_fdtable_next(container->sockets.table, s));)
		if (s->host_bind.type == type && address_equal(&s->host_bind.address, to) &&
		    !s->peer.port)
			return true;
	return false;
}

int host_address_redirect(struct call *call)
{
	struct container *container = call->container;
	struct addresses *addresses = &container->netns.addresses;
	struct connect_facts facts;
	struct address to;

	if (!container->journal->has_substituted_address || call->netns == NETNS_OTHER ||
	    !address_from_raw(&to, &call->address, call->address.any.sa_family) ||
	    !is_bound(container, &to, call->type))
		return 0;

	/* The record may be that of a closed socket. */
	int r = b4ns_fdtable_sweep(container->sockets.table);
	if (r < 0)
		return r;
	r = addresses_get(addresses, &facts);
	if (r < 0)
		return r;

	const struct address own = { .ip = addresses->on_link[ip_is_v4(&to.ip)] };

	if (ip_is_routable(&own.ip) && !policy_is_local(&facts, &to.ip) &&
	    is_bound(container, &to, call->type))
		replace_ip(call, &own);
	return 0;
}

int host_address_source(const struct call *call, const struct verdict *verdict,
			const struct in6_addr **source)
{
	const struct socket_state *state = call_socket_state(call);
	bool v4 = ip_is_v4(&verdict->to.ip), is_local;

	*source = verdict->source;
	if (*source || !state || !state->host_bind.type)
		return 0;

	const struct in6_addr *bound = &state->host_bind.address.ip;
	const struct in6_addr made_up = ip_far(v4); /* see forwarding_translate */

	if (ip_is_v4(bound) != v4 || ip_equal(bound, &made_up))
		return 0;

	/* We cannot leave this to bind, which takes any address under IP_FREEBIND. */
	int r = routing_is_local(&call->container->outbound->routing, bound, &is_local);
	if (r < 0)
		return r;
	*source = bound;
	return is_local ? 0 : -EADDRNOTAVAIL;
}
