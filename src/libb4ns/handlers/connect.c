/* SPDX-License-Identifier: MIT */
/* connect: copy, find, decide, act. */
#include <stdio.h>

#include "api/context.h"
#include "base/cleanup.h"
#include "base/sock.h"
#include "decision/decision.h"
#include "decision/runtime_service.h"
#include "protocols/emulated_tcp.h"
#include "protocols/tcp.h"
#include "protocols/udp.h"

/* Below it, a source port tells the peer that root is calling. */
#define FIRST_UNRESERVED_PORT 1024

/* Of the socket that can reach the verdict's destination. */
static int domain_for(const struct call *call, const struct verdict *verdict)
{
	if (verdict->kind == VERDICT_UNIX)
		return AF_UNIX;
	return ip_is_v4(&verdict->to.ip) ? call->shown : AF_INET6;
}

static void aim(struct call *call, const struct verdict *verdict)
{
	call->host_address = address_to_raw(&verdict->to, domain_for(call, verdict));
	if (verdict->path)
		snprintf(call->host_address.un.sun_path, sizeof(call->host_address.un.sun_path),
			 "%s", verdict->path);
}

static int prepare_host(const struct call *call, int host, const struct plan *plan, uint16_t port)
{
	bool v4 = ip_is_v4(&plan->verdict.to.ip);
	struct address source = { ip_any(v4), port >= FIRST_UNRESERVED_PORT ? port : 0 };
	const struct in6_addr *ip = plan->verdict.source;

	if (plan->verdict.needs_source && !(ip = sources_get(&call->context->sources, v4)))
		return -EADDRNOTAVAIL;
	if (ip)
		source.ip = *ip;
	if (v4 && !ip_is_v4(&plan->asked.ip))
		sock_set(host, IPPROTO_IPV6, IPV6_V6ONLY, 0);
	return source_bind(host, domain_for(call, &plan->verdict), &source);
}

/* The host socket will not have this source, so refuse what the kernel would for it. */
static int check_source(const struct in6_addr *local, const struct plan *plan)
{
	bool to_v4 = ip_is_v4(&plan->asked.ip);

	if (ip_is_v4(local) && !to_v4)
		return -EAFNOSUPPORT;
	if (!ip_is_v4(local) && !ip_is_any(local) && to_v4)
		return -ENETUNREACH;
	return ip_is_loopback(local) && !policy_is_local(&plan->own, &plan->asked.ip) ? -EINVAL : 0;
}

static int from_inside(struct call *call, const struct plan *plan)
{
	const struct socket_state *state = call_state(call);
	const struct address local =
		state && state->has_local ? state->local : (struct address){ 0 };
	int domain = domain_for(call, &plan->verdict), r = check_source(&local.ip, plan);

	if (r < 0)
		return r;

	cleanup_close int host = call_new_host_socket(call, domain);
	if (host < 0)
		return host == -EOPNOTSUPP ? dial(call, &call->address) : host;
	r = domain == AF_UNIX ? 0 : prepare_host(call, host, plan, local.port);
	if (r == 0)
		r = plan_note_names(call, plan, host, local.port ? state : NULL);
	return r < 0 ? r : call_replace(call, take_fd(&host), domain, PLACE_HOST, dial_new_host);
}

/*
 * A host socket dials again only if it would arrive as from anywhere else. One
 * that was accepted on 127.0.0.1 keeps that source address, which servers trust.
 */
static bool may_redial(const struct call *call, const struct plan *plan)
{
	const struct verdict *verdict = &plan->verdict;
	struct address local;

	return verdict->kind == VERDICT_HOST && !verdict->needs_source && !verdict->source &&
	       call->domain == call->shown &&
	       ip_is_v4(&verdict->to.ip) == ip_is_v4(&plan->asked.ip) &&
	       sock_local(call->sock, &local) == 0 && !ip_is_loopback(&local.ip) &&
	       !bindings_find(&call->context->bindings, call->sock);
}

static bool can_start(const struct call *call, const struct plan *plan, int *answer)
{
	*answer = -EISCONN;
	if (call_has_stand_in(call))
		return !stand_in_is_busy(call->sock);
	/* A socket without a port has never connected or listened. */
	if (call->place == PLACE_OWN && (!call->local.port || plan->verdict.kind == VERDICT_INSIDE))
		return true;
	return dial_is_idle(call, answer);
}

static int act(struct call *call, const struct plan *plan)
{
	int r;

	if (plan->verdict.kind == VERDICT_REFUSE)
		return -EACCES;
	aim(call, &plan->verdict);
	if (call->place == PLACE_HOST && may_redial(call, plan)) {
		r = plan_note_names(call, plan, call->sock, NULL);
		return r < 0 ? r : dial(call, &call->host_address);
	}
	r = call->place == PLACE_HOST ? call_bring_inside(call) : 0;
	if (r < 0)
		return r;
	return plan->verdict.kind == VERDICT_INSIDE ? dial(call, &call->address)
						    : from_inside(call, plan);
}

/* A round goes on in a later call if we held this one, or if a signal has restarted it. */
static void recall_round(struct call *call, const struct plan *plan)
{
	const struct socket_state *state = plan->verdict.targets > 1 ? call_state(call) : NULL;

	call->round.left = 0;
	if (state && state->round.left && address_equal(&state->peer, &plan->asked) &&
	    (call->resumed || now_ns() < state->round.until || sock_blocks(call->sock)))
		call->round = state->round;
}

static int connect_stream(struct call *call, struct plan *plan)
{
	unsigned tries = plan->verdict.targets + 1;
	int r;

	recall_round(call, plan);
	do {
		bool first = !call->round.left;

		if (!can_start(call, plan, &r))
			continue;
		r = plan->verdict.targets > 1 ? plan_next_target(call, plan) : 0;
		if (r < 0)
			break;
		tally_log(call, &plan->asked, &plan->verdict);
		r = act(call, plan);
		if (first)
			tally_count(call, &plan->verdict, r);
	} while (dial_should_skip(call, r) && --tries);
	return dial_settle(call, r);
}

static int disconnect(struct call *call)
{
	if (call_has_stand_in(call))
		return call_bring_inside(call);
	return call->udp && call->place == PLACE_HOST ? udp_disconnect(call)
						      : dial(call, &call->address);
}

int handle_connect(struct call *call)
{
	struct plan plan;
	int r = call_load(call);

	if (r < 0)
		return r;
	/* Another thread has closed the socket while we held the call. */
	if (call->resumed && call->resumed != sock_cookie(call->sock))
		return -EBADF;
	if (!call->inet && !call_has_stand_in(call))
		return call_may_continue(call) ? CALL_CONTINUE : dial(call, &call->address);
	/* Less than a family is refused first of all. */
	if (call->address.length < sizeof(sa_family_t))
		return call->inet ? dial(call, &call->address) : -EINVAL;
	if (call->address.any.sa_family == AF_UNSPEC)
		return disconnect(call);

	bool is_runtimes = runtime_service_takes(call);

	if (call->place == PLACE_OTHER || (call->place == PLACE_OWN && !call->tcp && !call->udp))
		return dial(call, &call->address);

	r = plan_connect(call, &plan);
	if (r < 0)
		return r;
	if (is_runtimes && !plan.verdict.targets && !plan.verdict.publish)
		plan.verdict = (struct verdict){ VERDICT_INSIDE, .reason = "a local service" };
	if (call->udp)
		return udp_connect(call, &plan);
	if (call->tcp || call_has_stand_in(call))
		return connect_stream(call, &plan);

	/* Some other socket of the host, which the container was given. */
	const struct raw_address to = address_to_raw(&plan.verdict.to, call->domain);
	return plan.verdict.kind == VERDICT_HOST && address_equal(&plan.verdict.to, &plan.asked)
		       ? dial(call, &to)
		       : -EACCES;
}
