/* SPDX-License-Identifier: MIT */
/*
 * accept on an emulated TCP listener. The new socket must be emulated too, with addresses that a
 * TCP program understands, so we accept it and then give it to the program.
 *
 * That can fail, through a signal or EMFILE. Natively the connection would then stay in the
 * backlog, where poll sees it. So we keep it for the next accept, and make a dummy connection to
 * keep the listener readable.
 */
#include <poll.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/retry.h"
#include "base/sock.h"
#include "base/unix_path.h"
#include "emulated_tcp.h"
#include "publish/published.h"
#include "switch/notify.h"
#include "tcp.h"

/* How the abstract name of a dummy connection's client begins. */
#define DUMMY_PREFIX "\0b4ns/waker/"

static int poll_listener(const struct call *call)
{
	struct pollfd ready = { .fd = call->sock, .events = POLLIN | POLLRDHUP };

	return retry_on_enomem(poll(&ready, 1, 0)) > 0 ? ready.revents : 0;
}

static void keep_readable(const struct call *call, const struct binding *binding, int accepted)
{
	struct sockaddr_un name = { .sun_family = AF_UNIX, .sun_path = DUMMY_PREFIX };
	uint64_t unique = sock_cookie(accepted);

	if (poll_listener(call))
		return;
	memcpy(name.sun_path + sizeof(DUMMY_PREFIX), &unique, sizeof(unique));

	cleanup_close int dummy = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (dummy >= 0 && bind(dummy, (struct sockaddr *)&name, sizeof(name)) == 0)
		path_connect(dummy, binding->rule->path);
}

/*
 * Skips dummy connections. accept4 blocks only if a hostile program wins a race to take the
 * connection that poll saw, and that stalls no container but its own.
 */
static int accept_real_client(const struct call *call)
{
	for (;;) {
		struct raw_address client = { .length = sizeof(client.storage) };
		int events = poll_listener(call);

		if (!events)
			return -EAGAIN;
		if (events & POLLRDHUP) /* it has been shut down */
			return -EINVAL;

		int sock = or_errno(accept4(call->sock, &client.any, &client.length, SOCK_CLOEXEC));
		if (sock < 0 || memcmp(client.un.sun_path, DUMMY_PREFIX, sizeof(DUMMY_PREFIX)) != 0)
			return sock;
		close(sock);
	}
}

static int accept_emulated(const struct call *call, const struct socket_state *listener,
			   const struct address *bound)
{
	cleanup_close int sock = accept_real_client(call);
	struct socket_state *state;

	if (sock < 0)
		return sock;

	int r = emulated_tcp_track(call, sock, &state);
	if (r < 0)
		return r;
	r = sockopts_replay(&listener->options, AF_UNIX, call->sock, sock, NULL);
	if (r < 0)
		return r;
	state->peer = emulated_tcp_make_up_address(call->container, ip_is_v4(&bound->ip));
	state->has_peer = true;
	state->local = *bound;
	if (ip_is_any(&state->local.ip))
		state->local.ip = state->peer.ip;
	return take_fd(&sock);
}

/* Replies to the call, with the peer's address and a descriptor for the socket. */
static int give_to_program(const struct call *call, int sock)
{
	const struct socket_state *state = socket_state_find(call->container, sock);
	int r = call->args[1] ? call_write_address(call, &state->peer) : 0;

	if (r < 0)
		return r;
	r = sock_set_blocking(sock, !(call_accept_flags(call) & SOCK_NONBLOCK));
	if (r < 0)
		return r;
	return notify_reply_fd(call->notify, call->request.id, sock,
			       call_accept_flags(call) & SOCK_CLOEXEC);
}

static int try_accept(struct call *call)
{
	const struct socket_state *listener = call_socket_state(call);
	const struct binding *binding = published_find(call);

	if (!binding || !binding->listening)
		return -EINVAL;

	/*
	 * Accept again even if we have kept a connection: that drains the dummy connection which
	 * kept the listener readable, before the program can poll.
	 */
	int *accepted = listener->emulated->accepted;
	int *free_slot = accepted[0] < 0 ? &accepted[0] : &accepted[1];
	if (*free_slot < 0)
		*free_slot = accept_emulated(call, listener, &binding->local);
	if (accepted[0] < 0)
		return accepted[0] == -EAGAIN ? CALL_PENDING : accepted[0];

	int r = give_to_program(call, accepted[0]);
	if (r != -ENOENT && r != -EMFILE) {
		close(accepted[0]);
		accepted[0] = take_fd(&accepted[1]);
	}
	if (accepted[0] >= 0) {
		call->container->sockets.any_connection_kept = true;
		keep_readable(call, binding, accepted[0]);
	}
	return r < 0 ? r : CALL_ANSWERED;
}

int emulated_tcp_accept(struct call *call)
{
	return tcp_accept_or_wait(call, try_accept);
}
