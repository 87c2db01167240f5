/* SPDX-License-Identifier: MIT */
/*
 * getsockname and getpeername: a host socket answers with the names that the
 * program used. These calls change nothing, so the kernel may run any of them.
 */
#include <errno.h>

#include "api/context.h"
#include "base/sock.h"

static bool local_name(const struct call *call, const struct socket_state *state,
		       struct address *name)
{
	const struct bindings *bindings = &call->context->bindings;
	const struct binding *binding = bindings_find(bindings, call->sock);

	if (binding || call_has_stand_in(call)) {
		*name = binding ? binding->local : state->local;
		return true;
	}
	*name = call->local;

	/* A route has taken it to the other family, where it has no name that the program knows. */
	bool crossed = state && state->has_peer &&
		       ip_is_v4(&state->peer.ip) != ip_is_v4(&name->ip) &&
		       (call->shown != call->domain || !ip_is_any(&name->ip));
	if (crossed)
		name->ip = ip_loopback(ip_is_v4(&state->peer.ip));
	if (!state || !state->has_local)
		return crossed || (call->tcp && bindings_translate(bindings, name));
	name->port = state->local.port;
	if (!ip_is_any(&state->local.ip))
		name->ip = state->local.ip;
	return true;
}

static bool peer_name(const struct call *call, const struct socket_state *state,
		      struct address *name)
{
	if (!state || !state->has_peer || !sock_has_peer(call->sock))
		return false;
	*name = state->peer;
	return true;
}

int call_write_name(const struct call *call, const struct address *name)
{
	const struct raw_address raw = address_to_raw(name, call->shown);
	int room;
	int r = call_read(call, call->args[2], &room, sizeof(room));

	if (r == 0 && room < 0)
		r = -EINVAL;
	if (r == 0)
		r = call_write(call, call->args[1], &raw.storage,
			       (socklen_t)room < raw.length ? (socklen_t)room : raw.length);
	return r < 0 ? r : call_write(call, call->args[2], &raw.length, sizeof(raw.length));
}

int handle_name(struct call *call)
{
	struct address name;

	/* A profile may trap these for the sake of other containers. */
	if (!policy_published(call->context->policy) && !fdtable_count(call->context->sockets))
		return CALL_CONTINUE;

	int r = call_take(call);
	if (r < 0 || call->place != PLACE_HOST ||
	    !(call->tcp || call->udp || call_has_stand_in(call)))
		return call_pass_on(r);

	bool differs = (call->kind == SYSCALL_GETSOCKNAME ? local_name : peer_name)(
		call, call_state(call), &name);
	/* IPV6_ADDRFORM can have made an IPv6 socket an IPv4 one since. */
	if (!differs || (call->shown == AF_INET && !ip_is_v4(&name.ip)))
		return CALL_CONTINUE;
	return call_write_name(call, &name);
}
