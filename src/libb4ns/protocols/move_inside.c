/* SPDX-License-Identifier: MIT */
/* What every protocol does to replace a host socket with one in the container. */
#include "move_inside.h"

#include "base/cleanup.h"
#include "base/sock.h"
#include "publish/published.h"
#include "request/replace.h"

/* The program was allowed this bind once, so it needs no namespace helper. */
static int bind_to(const struct call *call, int sock, struct socket_state *state,
		   const struct address *local)
{
	state->local = *local;
	state->has_local = true;
	return sock_bind(sock, local, call->program_domain);
}

static int restore_binding(const struct call *call, int sock, struct socket_state *state)
{
	struct published *published = call->container->published;
	struct binding *binding = published_find(call);
	const struct socket_state *old = call_socket_state(call);

	if (old && (binding || old->has_local))
		state->host_bind = old->host_bind;
	if (binding) {
		/*
		 * This socket is not listening, so close our inner listener, which would make the
		 * bind fail with EADDRINUSE.
		 */
		binding->listening = false;
		inner_listeners_prune(&published->inner_listeners, &published->bindings);
		sock_set(sock, SOL_SOCKET, SO_REUSEADDR, binding->reuse_address);
		return bind_to(call, sock, state, &binding->local);
	}
	if (!old || !old->has_local)
		return 0;
	/* Natively the kernel takes an ephemeral port back when the connection ends. */
	if (old->has_ephemeral_port && ip_is_any(&old->local.ip))
		return 0;
	return bind_to(call, sock, state, &old->local);
}

int move_inside_record_options(const struct call *call, struct socket_state *state)
{
	cleanup_close int unused = or_errno(socket(call->domain, call->type | SOCK_CLOEXEC, 0));

	if (unused < 0)
		return unused;
	return sockopts_record_changed(&state->options, call->sock, unused);
}

int move_inside(struct call *call, enum socket_kind kind, copy_options_fn *copy_options)
{
	cleanup_close int sock = netns_new_socket(call, call->program_domain, call->type, 0);
	struct socket_state *state;

	if (sock < 0)
		return sock;

	int r = socket_state_get(call->container, sock, &state);
	if (r < 0)
		return r;
	r = copy_options(call, sock, state);
	if (r < 0)
		return r;
	r = restore_binding(call, sock, state);
	if (r < 0)
		return r;
	return call_replace_socket(call, (struct replacement){ .sock = take_fd(&sock),
							       .kind = kind,
							       .netns = NETNS_CONTAINER,
							       .domain = call->program_domain });
}
