/* SPDX-License-Identifier: MIT */
/*
 * getsockname and getpeername: a host socket answers with the names that the
 * program used. These calls change nothing, so the kernel may run any of them.
 */
#include <errno.h>

#include "context.h"

static bool local_name(const struct call *call, const struct socket_state *state,
		       struct address *name)
{
	const struct bindings *bindings = &call->context->bindings;
	const struct binding *binding = bindings_find(bindings, call->sock);

	if (binding) {
		*name = binding->local;
		return true;
	}
	*name = call->local;
	if (!state || !state->has_local)
		return bindings_translate(bindings, name);
	name->port = state->local.port;
	if (!ip_is_any(&state->local.ip))
		name->ip = state->local.ip;
	return true;
}

static bool peer_name(const struct call *call, const struct socket_state *state,
		      struct address *name)
{
	struct raw_address real = { .length = sizeof(real.storage) };

	if (!state || !state->has_peer || getpeername(call->sock, &real.any, &real.length) < 0)
		return false;
	*name = state->peer;
	return true;
}

static int write_name(const struct call *call, const struct address *name)
{
	const struct raw_address raw = address_to_raw(name, call->domain);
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

	if (call_take(call) < 0 || call->place != PLACE_HOST || !call->tcp)
		return CALL_CONTINUE;

	const struct socket_state *state = b4ns_fdtable_find(call->context->sockets, call->sock);
	bool differs =
		(call->kind == SYSCALL_GETSOCKNAME ? local_name : peer_name)(call, state, &name);
	/* IPV6_ADDRFORM can have made an IPv6 socket an IPv4 one since. */
	if (!differs || (call->domain == AF_INET && !ip_is_v4(&name.ip)))
		return CALL_CONTINUE;
	return write_name(call, &name);
}
