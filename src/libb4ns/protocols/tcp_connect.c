/* SPDX-License-Identifier: MIT */
/* connect on a TCP socket. tcp_connect, at the end, has the steps in order. */
#include <sys/epoll.h>

#include "base/cleanup.h"
#include "base/sock.h"
#include "decision/guess.h"
#include "early.h"
#include "host_address.h"
#include "move_inside.h"
#include "publish/published.h"
#include "request/tied_socket.h"
#include "tcp.h"

/*
 * A multicast address, which TCP refuses with ENETUNREACH before it does anything. On a socket
 * that has a connection, or has just lost one, connect never looks at its address. So a connect
 * to this one draws the kernel's own answer about the socket, with no risk of sending a SYN.
 * It has the destination's port, since a Landlock domain that we are in checks that first.
 */
static struct raw_address probe_address(const struct call *call)
{
	static const struct in6_addr all_nodes = { .s6_addr = { 0xff, 0x01, [15] = 1 } };
	/* The port is at the same offset in both families. */
	in_port_t port = call->destination.in.sin_port;
	const struct address multicast = {
		.ip = call->domain == AF_INET6 ? all_nodes
					       : ip_from_v4(htonl(INADDR_ALLHOSTS_GROUP)),
		.port = ntohs(port ? port : call->address.in.sin_port),
	};

	return address_to_raw(&multicast, call->domain);
}

/* Only a second connect moves a socket from connecting to connected, or back to unconnected. */
static int connect_again(const struct call *call)
{
	const struct raw_address probe = probe_address(call);

	return or_errno(connect(call->sock, &probe.any, probe.length));
}

int tcp_poll_connect(const struct call *call)
{
	int r = connect_again(call);

	return r == -EALREADY ? -EINPROGRESS : r;
}

int tcp_resume_connect(struct call *call)
{
	bool blocking = call_clear_blocking(call);
	int r = connect_again(call);

	call_restore_blocking(call, blocking);
	if (r == -EALREADY)
		return CALL_PENDING;
	/* Another thread's connect has finished the handshake for this one. */
	if (r == -EISCONN)
		return 0;
	/* Another thread's shutdown leaves an unconnected socket, with the error in SO_ERROR. */
	if (r == -ENETUNREACH) {
		int error = sock_get(call->sock, SOL_SOCKET, SO_ERROR);

		return error > 0 ? -error : r;
	}
	return r;
}

int tcp_start_connect(const struct call *call, const struct raw_address *to, bool blocking)
{
	int r = or_errno(connect(call->sock, &to->any, to->length));

	if (!blocking)
		return r;
	/* A peer on this machine has answered already, which saves the wait. */
	if (r == -EINPROGRESS)
		r = tcp_poll_connect(call);
	call_restore_blocking(call, blocking);
	if (r != -EINPROGRESS && r != -EALREADY)
		return r;
	return call_wait(call, (struct wait_spec){ .resume = tcp_resume_connect,
						   .events = EPOLLOUT,
						   .timeout_result = r });
}

int tcp_connect_unswitched(struct call *call)
{
	return tcp_start_connect(call, &call->address, call_clear_blocking(call));
}

bool tcp_is_idle(const struct call *call, const struct decision *decision, connect_step *start,
		 int *result)
{
	/* With no port it has never connected or listened. If it stays, the kernel will tell. */
	if (call->netns == NETNS_CONTAINER &&
	    (!call->local.port || decision->verdict.kind == VERDICT_INSIDE))
		return true;
	if (early_socket_is_unused(call))
		return true;

	const struct raw_address probe = probe_address(call);
	bool was_unconnected = sock_is_unconnected(call->sock);

	*result = start(call, &probe, call_clear_blocking(call));
	/* An "unreachable" or "prohibit" route gives its own errno for the probe address. */
	if (*result == -EHOSTUNREACH || *result == -EACCES)
		return was_unconnected;
	return *result == -ENETUNREACH;
}

int tcp_check_source(const struct address *local, const struct decision *decision)
{
	const struct in6_addr *from = &local->ip, *to = &decision->requested.ip;

	if (ip_is_v4(from) && !ip_is_v4(to))
		return -EAFNOSUPPORT;
	if (!ip_is_v4(from) && !ip_is_any(from) && ip_is_v4(to))
		return -ENETUNREACH;
	if (ip_is_loopback(from) && !policy_is_local(&decision->facts, to))
		return -EINVAL;
	return 0;
}

/* The domain of a socket that can reach the verdict's destination. */
static int host_domain(const struct call *call, const struct verdict *verdict)
{
	return ip_is_v4(&verdict->to.ip) ? call->program_domain : AF_INET6;
}

/* Gives the host socket its source address and, if it can, the program's port. */
static int bind_source(const struct call *call, int host, const struct decision *decision,
		       uint16_t port)
{
	const struct verdict *verdict = &decision->verdict;
	bool v4 = ip_is_v4(&verdict->to.ip);
	const struct in6_addr *ip;

	int r = host_address_source(call, verdict, &ip);
	if (r < 0)
		return r;
	if (verdict->needs_source) {
		ip = host_addresses_get(&call->container->outbound->host_addresses, v4);
		if (!ip)
			return -EADDRNOTAVAIL;
	}
	if (v4 && !ip_is_v4(&decision->requested.ip))
		sock_set(host, IPPROTO_IPV6, IPV6_V6ONLY, 0);

	/* A reserved source port would tell the peer that root is calling. */
	const struct address source = { .ip = ip ? *ip : ip_any(v4),
					.port = port >= IPPORT_RESERVED ? port : 0 };
	return source_bind(host, host_domain(call, verdict), &source);
}

static int switch_to_host(struct call *call, const struct decision *decision, connect_step *start)
{
	const struct socket_state *state = call_socket_state(call);
	const struct address local = socket_state_local(state);
	int domain = host_domain(call, &decision->verdict);

	int r = tcp_check_source(&local, decision);
	if (r < 0)
		return r;

	cleanup_close int host = tcp_new_host_socket(call, state, domain, decision);
	/* It has an option that a host socket cannot have, so it stays inside. */
	if (host == -EOPNOTSUPP)
		return tcp_connect_unswitched(call);
	if (host < 0)
		return host;
	/* With a source of ours, the host may have another route than for the address alone. */
	if (state && !decision->verdict.source) {
		r = tied_socket_tie_host(call, host, &decision->verdict.to.ip,
					 &call->container->outbound->routing);
		if (r < 0)
			return r;
	}
	r = bind_source(call, host, decision, local.port);
	if (r < 0)
		return r;
	r = decision_record(call, decision, host, local.port ? state : NULL);
	if (r < 0)
		return r;

	const struct replacement replacement = {
		.sock = take_fd(&host),
		.kind = SOCKET_TCP,
		.netns = NETNS_HOST,
		.domain = domain,
		.connect = start,
		.may_be_replaced_again = decision_has_fallback(decision),
	};
	return call_replace_socket(call, replacement);
}

/*
 * A host socket is connected again only if it would do what a new one would. One that was
 * accepted on 127.0.0.1, for instance, keeps that source address, which servers trust.
 */
static bool may_reuse_host_socket(const struct call *call, const struct decision *decision)
{
	const struct verdict *verdict = &decision->verdict;
	struct address local;

	if (verdict->kind != VERDICT_HOST || verdict->needs_source || verdict->source)
		return false;
	if (call->domain != call->program_domain ||
	    ip_is_v4(&verdict->to.ip) != ip_is_v4(&decision->requested.ip))
		return false;
	if (sock_local(call->sock, &local) < 0 || ip_is_loopback(&local.ip))
		return false;
	/* Its link was chosen for its last destination. */
	if (sock_get(call->sock, SOL_SOCKET, SO_BINDTOIFINDEX) > 0)
		return false;
	return !published_find(call);
}

static int connect_host_socket(const struct call *call, const struct decision *decision,
			       connect_step *start)
{
	int r = decision_record(call, decision, call->sock, NULL);

	if (r < 0)
		return r;
	return start(call, &call->destination, call_clear_blocking(call));
}

/* Whether a socket that was the host's from the start would do as it is. */
static bool suits_early_socket(const struct call *call, const struct verdict *verdict)
{
	if (verdict->kind != VERDICT_HOST || host_domain(call, verdict) != call->program_domain)
		return false;

	const struct socket_state *state = call_socket_state(call);
	return !state || (!state->has_local && sockopts_are_all_carried(&state->options));
}

static int connect_early_socket(const struct call *call, const struct decision *decision,
				connect_step *start)
{
	int r = bind_source(call, call->sock, decision, 0);

	return r < 0 ? r : connect_host_socket(call, decision, start);
}

/* Whether the connection can come from the host's port of the binding, and from `source` if set. */
static bool suits_published_port(const struct binding *binding, const struct verdict *verdict,
				 const struct in6_addr *source)
{
	const struct publish *rule = binding->rule;
	const struct in6_addr *host = &rule->host.ip;

	if (!publish_has_family(rule, ip_is_v4(&verdict->to.ip)) ||
	    rule->host.port < IPPORT_RESERVED)
		return false;
	/* We hold the port on that address alone. */
	return ip_is_any(host) || (ip_is_routable(host) && (!source || ip_equal(source, host)));
}

/*
 * A socket that is bound to every address of the host cannot be given a source, so it is replaced.
 */
static int narrow_published_socket(struct call *call, struct binding binding,
				   const struct in6_addr *source)
{
	struct published *published = call->container->published;
	const struct address from = { .ip = *source, .port = binding.rule->host.port };
	struct socket_state *old, *state;

	int r = socket_state_get(call->container, call->sock, &old);
	if (r < 0)
		return r;
	r = move_inside_record_options(call, old);
	if (r < 0)
		return r;

	cleanup_close int host = tcp_new_published_socket(call, binding.rule);
	if (host < 0)
		return host;
	r = socket_state_get(call->container, host, &state);
	if (r < 0)
		return r;
	state->host_bind = old->host_bind;
	r = bindings_bind_host(&published->bindings, host, call->domain, &binding, &from);
	if (r < 0)
		return r;
	r = published_add(call, host, &binding);
	if (r < 0)
		return r;
	return call_replace_socket(call, (struct replacement){ .sock = take_fd(&host),
							       .kind = SOCKET_TCP,
							       .netns = NETNS_HOST,
							       .domain = call->domain });
}

/*
 * Returns whether the call's socket is on a published port of the host, and now ready to connect
 * from there. Routes, shortcuts over loopback and the container's own ports get another port.
 */
static int prepare_published_socket(struct call *call, const struct decision *decision)
{
	const struct verdict *verdict = &decision->verdict;
	const struct binding *binding = published_find(call);
	const struct in6_addr *source;

	if (!binding || !binding->rule || verdict->kind != VERDICT_HOST || verdict->publish ||
	    verdict->targets || !ip_is_routable(&verdict->to.ip))
		return false;

	int r = tcp_check_source(&binding->local, decision);
	if (r < 0)
		return r;
	r = host_address_source(call, verdict, &source);
	if (r < 0 || !suits_published_port(binding, verdict, source))
		return r;
	if (source && !ip_equal(source, &call->local.ip))
		r = narrow_published_socket(call, *binding, source);
	/* A listener has begun since the bind, or an option cannot be carried over. */
	if (r == -EADDRINUSE || r == -EOPNOTSUPP)
		return false;
	if (r < 0)
		return r;
	published_note_connect(call, published_find(call));
	return true;
}

int tcp_connect_idle(struct call *call, const struct decision *decision, connect_step *start)
{
	const struct verdict *verdict = &decision->verdict;
	bool suits_early = suits_early_socket(call, verdict);

	/* The container's own published port is no sign that it may reach the outside. */
	guess_learn(call, suits_early && !verdict->publish);
	if (verdict->kind == VERDICT_REFUSE) {
		/* Leave a denied program no host socket. One that stays is still guarded. */
		if (early_socket_is_unused(call))
			tcp_move_inside(call);
		return -EACCES;
	}
	call->destination = address_to_raw(&verdict->to, host_domain(call, verdict));
	if (suits_early && early_socket_is_unused(call))
		return connect_early_socket(call, decision, start);
	if (call->netns == NETNS_HOST) {
		int r = prepare_published_socket(call, decision);

		if (r < 0)
			return r;
		if (r || may_reuse_host_socket(call, decision))
			return connect_host_socket(call, decision, start);
		r = tcp_move_inside(call);
		if (r < 0)
			return r;
	}
	if (verdict->kind == VERDICT_INSIDE)
		return tcp_connect_unswitched(call);
	return switch_to_host(call, decision, start);
}

int tcp_connect(struct call *call, const struct decision *decision)
{
	int r;

	if (!tcp_is_idle(call, decision, tcp_start_connect, &r))
		return r;
	stats_log_connect(call, decision);
	r = tcp_connect_idle(call, decision, tcp_start_connect);
	stats_count(call, &decision->verdict, r);
	return r;
}
