/* SPDX-License-Identifier: MIT */
/*
 * accept on a stand-in: the new socket must be one too, with names that a TCP
 * program understands. On any other socket the call is harmless, and the kernel's.
 */
#include <string.h>
#include <sys/epoll.h>

#include "api/context.h"
#include "base/cleanup.h"
#include "base/retry.h"
#include "base/sock.h"
#include "emulated_tcp.h"
#include "base/unix_path.h"
#include "sockopts/sockopts.h"
#include "switch/notify.h"

static int flags_of(const struct call *call)
{
	return call->kind == SYSCALL_ACCEPT4 ? (int)call->args[3] : 0;
}

/* The abstract name of a client of ours that only makes the listener readable. */
#define WAKER "\0b4ns/waker/"

static int events_of(const struct call *call)
{
	struct pollfd ready = { call->sock, POLLIN | POLLRDHUP, 0 };

	return retry_on_enomem(poll(&ready, 1, 0)) > 0 ? ready.revents : 0;
}

/* Natively, an interrupted call or a full table leaves the connection where poll sees it. */
static void keep_readable(const struct call *call, const struct binding *binding, int sock)
{
	struct sockaddr_un name = { AF_UNIX, WAKER };
	uint64_t unique = sock_cookie(sock);

	memcpy(name.sun_path + sizeof(WAKER), &unique, sizeof(unique));

	cleanup_close int waker =
		events_of(call) ? -1
				: socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (waker >= 0 && bind(waker, (struct sockaddr *)&name, sizeof(name)) == 0)
		path_connect(waker, binding->rule->path);
}

/* Only we accept from it, so what poll has seen is still there. */
static int accept_client(const struct call *call)
{
	for (int events; (events = events_of(call));) {
		struct raw_address client = { .length = sizeof(client.storage) };
		cleanup_close int sock = events & POLLRDHUP /* it has been shut down */
						 ? -EINVAL
						 : or_errno(accept4(call->sock, &client.any,
								    &client.length, SOCK_CLOEXEC));

		if (sock < 0 || memcmp(client.un.sun_path, WAKER, sizeof(WAKER)) != 0)
			return sock < 0 ? sock : take_fd(&sock);
	}
	return -EAGAIN;
}

static int next_connection(const struct call *call, const struct socket_state *listener,
			   const struct address *bound)
{
	struct socket_state *state;
	cleanup_close int sock = accept_client(call);
	int r = sock < 0 ? sock : stand_in_new(call, sock, &state);
	if (r == 0)
		r = sockopts_replay(&listener->options, AF_UNIX, call->sock, sock, NULL);
	if (r < 0)
		return r;
	state->peer = stand_in_make_up_name(call, ip_is_v4(&bound->ip));
	state->has_peer = true;
	state->local = *bound;
	if (ip_is_any(&state->local.ip))
		state->local.ip = state->peer.ip;
	return take_fd(&sock);
}

static int try_accept(struct call *call)
{
	const struct socket_state *listener = call_state(call);
	const struct binding *binding = bindings_find(&call->context->bindings, call->sock);

	if (!binding || !binding->listening)
		return -EINVAL;

	/*
	 * Looking past a parked one takes its waker out of the queue, before the program
	 * can poll.
	 */
	int *parked = listener->stand_in->parked, *vacant = &parked[parked[0] >= 0];
	if (*vacant < 0)
		*vacant = next_connection(call, listener, &binding->local);

	int sock = parked[0];
	if (sock < 0)
		return sock == -EAGAIN ? CALL_HELD : sock;

	const struct socket_state *state = b4ns_fdtable_find(call->context->sockets, sock);
	int r = call->args[1] ? call_write_name(call, &state->peer) : 0;
	if (r == 0)
		r = sock_set_blocking(sock, !(flags_of(call) & SOCK_NONBLOCK));
	if (r == 0)
		r = notify_reply_fd(call->notify, call->request.id, sock,
				    flags_of(call) & SOCK_CLOEXEC);
	if (r != -ENOENT && r != -EMFILE) {
		close(sock);
		parked[0] = take_fd(&parked[1]);
	}
	call->context->has_parked |= parked[0] >= 0;
	if (parked[0] >= 0)
		keep_readable(call, binding, parked[0]);
	return r < 0 ? r : CALL_ANSWERED;
}

int handle_accept(struct call *call)
{
	int r = flags_of(call) & ~(SOCK_NONBLOCK | SOCK_CLOEXEC) ? -EINVAL : call_take(call);

	if (r < 0 || !call_has_stand_in(call))
		return call_pass_on(r);
	r = try_accept(call);
	if (r != CALL_HELD)
		return r;
	return !sock_blocks(call->sock)
		       ? -EAGAIN
		       : call_hold(call, (struct hold_terms){ try_accept, EPOLLIN, -EAGAIN });
}
