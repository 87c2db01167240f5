/* SPDX-License-Identifier: MIT */
#include "decision.h"

#include "api/context.h"
#include "base/cleanup.h"
#include "base/routing.h"
#include "base/sock.h"
#include "protocols/emulated_tcp.h"

#define ROUND_PATIENCE (50 * NSEC_PER_MSEC)

static void ask_for_shortcut(struct b4ns_context *context, const struct address *to,
			     struct own_network *own)
{
	const struct b4ns_endpoint dialled = address_to_endpoint(to);
	struct b4ns_endpoint host = { 0 };

	own->shortcut.kind = context->find_shortcut(context->shortcut_data, &dialled, &host);
	own->shortcut.to = address_from_endpoint(&host);
	if (ip_is_loopback(&own->shortcut.to.ip) &&
	    !sources_get(&context->sources, ip_is_v4(&to->ip)))
		own->shortcut.kind = B4NS_SHORTCUT_NONE;
}

static int type_of(const struct call *call)
{
	return call->type == SOCK_STREAM ? SOCK_STREAM : SOCK_DGRAM;
}

static int look_outside(const struct call *call, const struct address *to, struct own_network *own)
{
	struct b4ns_context *context = call->context;
	int r = context_find_path(context, to, type_of(call), &own->path);

	if (r < 0)
		return r;
	if (call->type == SOCK_STREAM && context->find_shortcut)
		ask_for_shortcut(context, to, own);
	if (!policy_names_host(context->rules))
		return 0;
	/* A private network may have an address that the host has too. */
	if (own->path.kind != B4NS_PATH_PRIVATE)
		r = routing_is_local(&context->routing, &to->ip, &own->is_host);
	return r < 0 || own->shortcut.kind != B4NS_SHORTCUT_REMOTE
		       ? r
		       : routing_is_local(&context->routing, &own->shortcut.to.ip,
					  &own->shortcut.is_host);
}

/* A socket of the runtime's, such as a DNS relay, goes first, except where health checks call. */
static bool may_be_published(const struct call *call, const struct address *to)
{
	const struct in6_addr usual = ip_loopback(ip_is_v4(&to->ip));

	return (call->type == SOCK_STREAM || call->udp) &&
	       policy_publishes(call->context->policy, to->port, call->udp) &&
	       (ip_equal(&to->ip, &usual) ||
		!context_runtime_holds(call->context, to, call->type, false));
}

int plan_connect(const struct call *call, struct plan *plan)
{
	struct b4ns_context *context = call->context;
	const struct publish *listener = NULL;

	*plan = (struct plan){ .verdict.kind = VERDICT_INSIDE };
	/* Unlike TCP, an IPv6 datagram socket takes a plain IPv4 address. */
	if (!address_from_raw(&plan->asked, &call->address, call->shown) &&
	    !(call->udp && sock_get(call->sock, IPPROTO_IPV6, IPV6_V6ONLY) == 0 &&
	      address_from_raw(&plan->asked, &call->address, AF_INET)))
		return 0;
	if (ip_is_any(&plan->asked.ip))
		plan->asked.ip = ip_loopback(ip_is_v4(&plan->asked.ip));

	/* A successor that has not found the namespace again cannot tell what lies inside. */
	if (!context->netns.cookie && context->journal->ledger->netns_cookie)
		return -EACCES;

	int r = context->netns.cookie ? addresses_get(&context->netns.addresses, &plan->own) : 0;
	if (r < 0)
		return r == -ENOBUFS ? context_at_limit(context, ADDRESSES_MAX, "addresses") : r;
	plan->own.udp = call->type != SOCK_STREAM;
	if (!policy_is_local(&plan->own, &plan->asked.ip)) {
		r = look_outside(call, &plan->asked, &plan->own);
	} else if (may_be_published(call, &plan->asked)) {
		r = context_sweep_bindings(context);
		listener = bindings_listener(&context->bindings, &plan->asked, call->udp);
	}
	if (r >= 0 &&
	    (context->rules->defaults.targets || plan->own.shortcut.kind == B4NS_SHORTCUT_REMOTE))
		r = context_is_closed(context, type_of(call), &plan->own.closed);
	plan->verdict =
		policy_connect(context->rules, &plan->own, listener, &plan->asked, call->shown);
	return r;
}

int plan_next_target(struct call *call, struct plan *plan)
{
	struct b4ns_context *context = call->context;
	struct round *round = &call->round;

	if (!context->turns)
		context->turns = calloc(context->rules->target_count, sizeof(*context->turns));
	if (!context->turns)
		return -ENOMEM;

	unsigned *next = &context->turns[plan->verdict.route];
	if (!round->left)
		*round = (struct round){ *next, plan->verdict.targets, now_ns() + ROUND_PATIENCE };
	plan->own.target_index = round->turn++;
	round->left--;
	/* Past a skipped target too, or the one after it would get a double share. */
	*next = round->turn % plan->verdict.targets;
	plan->verdict = policy_connect(context->rules, &plan->own, NULL, &plan->asked, call->shown);
	return 0;
}

int plan_note_names(const struct call *call, const struct plan *plan, int sock,
		    const struct socket_state *bound)
{
	bool rerouted = plan->verdict.targets || plan->verdict.path ||
			!address_equal(&plan->asked, &plan->verdict.to);
	struct socket_state *state = b4ns_fdtable_find(call->context->sockets, sock);
	int r = !state && (rerouted || bound) ? call_track(call, sock, &state) : 0;

	if (!state)
		return r;
	state->peer = plan->asked;
	state->has_peer = rerouted;
	state->round = call->round;
	if (bound) {
		state->local = bound->local;
		state->any_port = bound->any_port;
		state->has_local = true;
	} else if (state->stand_in) {
		state->local = stand_in_make_up_name(call, ip_is_v4(&plan->asked.ip));
	}
	return 0;
}
