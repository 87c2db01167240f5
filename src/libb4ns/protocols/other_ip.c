/* SPDX-License-Identifier: MIT */
/* The calls on an IP socket that is never switched. */
#include "other_ip.h"

#include "base/cleanup.h"
#include "base/sock.h"
#include "connect_wait.h"
#include "publish/bind_inside.h"
#include "publish/published.h"

static int connect_to(const struct call *call, const struct raw_address *to)
{
	bool blocking = call_clear_blocking(call);
	int r = or_errno(connect(call->sock, &to->any, to->length));

	call_restore_blocking(call, blocking);
	return blocking ? connect_wait_if_in_progress(call, r) : r;
}

int other_ip_connect_unswitched(struct call *call)
{
	return connect_to(call, &call->address);
}

/* It is the host's, so it may go only where a switched socket would go. */
int other_ip_connect(struct call *call, const struct decision *decision)
{
	const struct verdict *verdict = &decision->verdict;

	if (verdict->kind != VERDICT_HOST || !address_equal(&verdict->to, &decision->requested))
		return -EACCES;

	const struct raw_address to = address_to_raw(&verdict->to, call->domain);
	return connect_to(call, &to);
}

/*
 * No relayed datagram is addressed to loopback, so the socket takes every address of its family.
 * It then has SO_REUSEADDR, for bind_beside_widened.
 */
static int bind_widened(const struct call *call, const struct address *local)
{
	const struct address any = { .ip = ip_any(ip_is_v4(&local->ip)), .port = local->port };
	struct call widened = *call;
	struct socket_state *state;

	int r = socket_state_get(call->container, call->sock, &state);
	if (r < 0)
		return r;
	if (!ip_is_v4(&any.ip))
		sock_set(call->sock, IPPROTO_IPV6, IPV6_V6ONLY, 1);
	widened.address = address_to_raw(&any, call->domain);
	r = bind_inside(&widened);
	/* A socket on another address has the port, and so the clients. */
	if (r == -EADDRINUSE)
		return bind_inside(call);
	if (r < 0)
		return r;
	state->local = *local;
	state->has_local = true;
	sock_set(call->sock, SOL_SOCKET, SO_REUSEADDR, 1);
	return 0;
}

static int bind_beside_widened(const struct call *call)
{
	bool reuse_address = sock_get(call->sock, SOL_SOCKET, SO_REUSEADDR) > 0;

	sock_set(call->sock, SOL_SOCKET, SO_REUSEADDR, 1);

	int r = bind_inside(call);

	sock_set(call->sock, SOL_SOCKET, SO_REUSEADDR, reuse_address);
	return r;
}

/* Without --udp, the runtime relays a published UDP port to a socket inside. */
int other_ip_bind(struct call *call, const struct address *local)
{
	struct container *container = call->container;
	const struct b4ns_policy *policy = container->published->policy;
	bool closed;

	if (!policy_publishes(policy, local->port, true) ||
	    sock_get(call->sock, SOL_SOCKET, SO_PROTOCOL) != IPPROTO_UDP)
		return bind_inside(call);

	int r = outbound_is_closed(container->outbound, SOCK_DGRAM, &closed);
	if (r < 0)
		return r;
	if (policy->settings.publish_loopback && !ip_is_any(&local->ip) &&
	    policy_bind(policy, local, true, true, closed).publish)
		return ip_is_loopback(&local->ip) ? bind_widened(call, local)
						  : bind_beside_widened(call);
	r = bind_inside(call);
	if (r == 0)
		loopback_warning_note(container, local, true, closed);
	return r;
}

int other_ip_bind_host_socket(struct call *call)
{
	(void)call;
	return -EACCES;
}

int other_ip_listen(struct call *call, int backlog)
{
	if (call->netns != NETNS_HOST)
		return or_errno(listen(call->sock, backlog));
	/* For an inherited listener we make no call, since it could be shut down meanwhile. */
	return sock_get(call->sock, SOL_SOCKET, SO_ACCEPTCONN) > 0 ? 0 : -EACCES;
}

int other_ip_setsockopt(struct call *call, struct option_call *option)
{
	return set_option(call, option, RECORD_NEVER);
}
