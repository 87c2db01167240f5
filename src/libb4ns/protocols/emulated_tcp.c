/* SPDX-License-Identifier: MIT */
/* Making an emulated TCP socket, connecting it, and replacing it with a real one again. */
#include "emulated_tcp.h"

#include <stdio.h>

#include "base/cleanup.h"
#include "base/sock.h"
#include "base/unix_path.h"
#include "move_inside.h"
#include "publish/published.h"
#include "tcp.h"

#define FIRST_EPHEMERAL_PORT 32768

/* How long a non-blocking connect waits for room in the listener's backlog. */
#define BACKLOG_TIMEOUT NSEC_PER_SEC

struct emulated_tcp *emulated_tcp_new(void)
{
	struct emulated_tcp *emulated = malloc(sizeof(*emulated));

	if (emulated)
		*emulated = (struct emulated_tcp){ .accepted = { -1, -1 } };
	return emulated;
}

void emulated_tcp_free(struct emulated_tcp *emulated)
{
	if (!emulated)
		return;
	for (size_t i = 0; i < ARRAY_SIZE(emulated->accepted); i++)
		close_fd(&emulated->accepted[i]);
	free(emulated);
}

bool emulated_tcp_is_busy(int sock)
{
	return sock_has_peer(sock) || sock_get(sock, SOL_SOCKET, SO_ACCEPTCONN) > 0;
}

struct address emulated_tcp_make_up_address(struct container *container, bool v4)
{
	uint16_t port = container->sockets.emulated_ports++ | FIRST_EPHEMERAL_PORT;

	return (struct address){ .ip = ip_loopback(v4), .port = port };
}

int emulated_tcp_track(const struct call *call, int sock, struct socket_state **state)
{
	int r = socket_state_get(call->container, sock, state);

	if (r < 0)
		return r;
	socket_state_set_program_domain(call->container, *state, call->program_domain);
	(*state)->is_emulated = true;
	(*state)->emulated = emulated_tcp_new();
	if (!(*state)->emulated)
		return -ENOMEM;
	return emulated_options_copy(call, &(*state)->emulated);
}

/* A replacement for the call's TCP socket. -EOPNOTSUPP if an option cannot be carried over. */
static int new_socket(const struct call *call, struct socket_state **state)
{
	const struct socket_state *old = call_socket_state(call);
	cleanup_close int sock =
		netns_new_socket(call, AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (sock < 0)
		return sock;

	int r = call_replay_options(call, old, sock, AF_UNIX);
	if (r < 0)
		return r;
	r = emulated_tcp_track(call, sock, state);
	if (r < 0)
		return r;
	r = socket_state_copy_options(call->container, old, *state);
	return r < 0 ? r : take_fd(&sock);
}

int emulated_tcp_new_published_socket(const struct call *call, const struct publish *rule)
{
	struct socket_state *state;

	(void)rule;
	return new_socket(call, &state);
}

/* Gives only the errors that a TCP program knows. */
static int connect_to_path(const struct call *call, const char *path)
{
	const struct container *container = call->container;
	int r = -ELOOP;

	if (!policy_path_has_untrusted_link(container->outbound->rules,
					    container->published->policy, path))
		r = path_connect(call->sock, path);
	if (r == -ELOOP)
		container_log(
			container, LOG_WARNING,
			"%s has a symbolic link, which is not followed: name the socket itself",
			path);
	if (r == -ENOENT || r == -ENOTDIR || r == -ELOOP || r == -EPROTOTYPE)
		return -ECONNREFUSED;
	return r;
}

/* EAGAIN if the listener's backlog is full. */
static int try_connect(const struct call *call, const struct raw_address *to, bool blocking)
{
	int r = connect_to_path(call, to->un.sun_path);

	call_restore_blocking(call, blocking);
	/* The connect has finished, but a non-blocking TCP connect always returns EINPROGRESS. */
	return r == 0 && !blocking ? -EINPROGRESS : r;
}

/* No event tells that a Unix listener's backlog has room again, so this is polled. */
static int resume_connect(struct call *call)
{
	int r = try_connect(call, &call->destination, call_clear_blocking(call));

	return r == -EAGAIN ? CALL_PENDING : r;
}

/* TCP has no EAGAIN for a full backlog, so even a non-blocking connect waits for a while. */
static int connect_or_wait(const struct call *call, const struct raw_address *to, bool blocking)
{
	int r = try_connect(call, to, blocking);

	if (r != -EAGAIN)
		return r;
	return call_wait(call, (struct wait_spec){
				       .resume = resume_connect,
				       .timeout_result = -ETIMEDOUT,
				       .deadline = blocking ? 0 : now_ns() + BACKLOG_TIMEOUT,
			       });
}

int emulated_tcp_connect(struct call *call, const struct decision *decision)
{
	const struct socket_state *old = call_socket_state(call);
	const struct address local = socket_state_local(old);
	bool has_fallback = decision_has_fallback(decision);
	struct socket_state *state;

	int r = tcp_check_source(&local, decision);
	if (r < 0)
		return r;

	cleanup_close int sock = new_socket(call, &state);
	if (sock == -EOPNOTSUPP)
		return tcp_connect_unswitched(call);
	if (sock < 0)
		return sock;
	r = decision_record(call, decision, sock, local.port ? old : NULL);
	if (r < 0)
		return r;
	if (!local.port)
		state->local = emulated_tcp_make_up_address(call->container,
							    ip_is_v4(&decision->requested.ip));

	call->destination = (struct raw_address){ .un.sun_family = AF_UNIX };
	snprintf(call->destination.un.sun_path, sizeof(call->destination.un.sun_path), "%s",
		 decision->verdict.path);

	const struct replacement replacement = {
		.sock = take_fd(&sock),
		.kind = SOCKET_EMULATED_TCP,
		.netns = NETNS_HOST,
		.domain = AF_UNIX,
		.connect = has_fallback ? try_connect : connect_or_wait,
		.may_be_replaced_again = has_fallback,
	};
	return call_replace_socket(call, replacement);
}

/* This is reached only with an address too short to have a family. */
int emulated_tcp_connect_unswitched(struct call *call)
{
	(void)call;
	return -EINVAL;
}

static int copy_options(const struct call *call, int sock, struct socket_state *state)
{
	const struct socket_state *old = call_socket_state(call);
	int r = socket_state_copy_options(call->container, old, state);

	if (r < 0)
		return r;
	r = emulated_options_apply(old->emulated, sock);
	if (r < 0)
		return r;
	r = move_inside_record_options(call, state);
	if (r < 0)
		return r;
	return sockopts_replay(&state->options, AF_UNIX, call->sock, sock, NULL);
}

int emulated_tcp_move_inside(struct call *call)
{
	return move_inside(call, SOCKET_TCP, copy_options);
}

int emulated_tcp_bind_host_socket(struct call *call)
{
	if (emulated_tcp_is_busy(call->sock) || published_find(call))
		return -EINVAL;
	return emulated_tcp_move_inside(call);
}

int emulated_tcp_listen(struct call *call, int backlog)
{
	struct binding *binding = published_find(call);

	if (binding)
		return published_listen(call, binding, backlog);
	if (sock_get(call->sock, SOL_SOCKET, SO_ACCEPTCONN) > 0)
		return 0;
	if (sock_has_peer(call->sock))
		return -EINVAL;

	int r = emulated_tcp_move_inside(call);
	return r < 0 ? r : or_errno(listen(call->sock, backlog));
}
