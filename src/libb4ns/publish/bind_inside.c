/* SPDX-License-Identifier: MIT */
/* Binding in the container's network namespace, for real or as a trial. */
#include "bind_inside.h"

#include "base/cleanup.h"
#include "base/sock.h"
#include "published.h"
#include "request/as_caller.h"

bool bind_read_address(const struct call *call, struct address *local)
{
	struct raw_address raw = call->address;

	/* The kernel takes AF_UNSPEC with INADDR_ANY for AF_INET, as old programs expect. */
	if (raw.any.sa_family == AF_UNSPEC && call->domain == AF_INET && !raw.in.sin_addr.s_addr)
		raw.any.sa_family = AF_INET;
	return address_from_raw(local, &raw, call->domain);
}

static uint16_t requested_port(const struct call *call)
{
	return ntohs(call->address.in.sin_port); /* at the same offset in both families */
}

bool bind_socket_has_port(const struct call *call)
{
	const struct socket_state *state = call_socket_state(call);

	/* getsockname goes on reporting the port of a connect that has failed. */
	return call->local.port && ((state && state->has_local) || !sock_is_closed(call->sock));
}

/* We hold CAP_NET_BIND_SERVICE over the container, so a low port is bound as the caller. */
static int bind_with_callers_rights(const struct call *call, int sock)
{
	uint16_t port = requested_port(call);
	bool needs_no_capability =
		port == 0 || (call->netns == NETNS_CONTAINER &&
			      netns_port_is_unprivileged(&call->container->netns, port));

	if (needs_no_capability)
		return or_errno(bind(sock, &call->address.any, call->address.length));
	return as_caller_bind(call, sock);
}

/* A socket that may be switched later needs a record of the address. */
static int bind_and_record(const struct call *call)
{
	struct socket_state *state;

	if (call->netns != NETNS_CONTAINER || !call_has_switchable_socket(call))
		return bind_with_callers_rights(call, call->sock);

	int r = socket_state_get(call->container, call->sock, &state);
	if (r < 0)
		return r;
	r = bind_with_callers_rights(call, call->sock);
	if (r < 0)
		return r;
	state->has_local = sock_local(call->sock, &state->local) == 0;
	state->has_ephemeral_port = requested_port(call) == 0;
	return 0;
}

int bind_inside(const struct call *call)
{
	struct address local;
	int r = bind_and_record(call);

	/* The runtime's own sockets make way for the program's. */
	if (r == -EADDRINUSE && call->netns == NETNS_CONTAINER && bind_read_address(call, &local) &&
	    published_runtime_release(call->container->published, &local, call->type))
		return bind_and_record(call);
	return r;
}

/*
 * The kernel does not report whether a failed connect released the local port, so only a bind of
 * the socket itself can tell. As a rule that gives EINVAL. If it succeeds and the publishing then
 * fails or is interrupted, the same bind must succeed again.
 */
static int try_on_own_socket(const struct call *call, const struct address *local)
{
	struct socket_state *state;
	int r = socket_state_get(call->container, call->sock, &state);

	if (r < 0)
		return r;
	if (state->publish_unfinished && address_equal(&state->local, local) &&
	    (call->kind == SOCKET_UDP || sock_is_closed(call->sock)))
		return 0;
	r = bind_and_record(call);
	if (r == 0)
		state->publish_unfinished = true;
	return r;
}

/* A bind cannot be undone, and the program keeps its socket if the bind on the host fails. */
static int try_on_scratch_socket(const struct call *call)
{
	const struct socket_state *state = call_socket_state(call);
	cleanup_close int scratch = netns_new_socket(call, call->domain, call->type, 0);

	if (scratch < 0)
		return scratch;

	int r = sockopts_replay(state ? &state->options : NULL, call->domain, call->sock, scratch,
				NULL);
	if (r < 0)
		return r;
	return bind_with_callers_rights(call, scratch);
}

int bind_check_inside(const struct call *call, const struct address *local)
{
	const struct published *published = call->container->published;
	int r = bind_socket_has_port(call) ? try_on_own_socket(call, local)
					   : try_on_scratch_socket(call);

	if (r != -EADDRINUSE)
		return r;
	/*
	 * The kernel looks for a conflict last. One with our socket or the runtime's is harmless.
	 */
	if (call->kind == SOCKET_TCP &&
	    inner_listeners_have_port(&published->inner_listeners, local->port))
		return 0;
	return published_runtime_has(published, local, call->type) ? 0 : r;
}
