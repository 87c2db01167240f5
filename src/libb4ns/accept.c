/* SPDX-License-Identifier: MIT */
/*
 * accept on a stand-in: the new socket must be one too, with names that a TCP
 * program understands. On any other socket the call is harmless, and the kernel's.
 */
#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>

#include "cleanup.h"
#include "context.h"
#include "notify.h"
#include "sockopts.h"
#include "stand_in.h"

static int flags_of(const struct call *call)
{
	return call->kind == SYSCALL_ACCEPT4 ? (int)call->args[3] : 0;
}

/* Only we accept from it, so what poll has seen is still there. */
static int next_connection(const struct call *call, const struct socket_state *listener,
			   const struct address *bound)
{
	struct pollfd ready = { call->sock, POLLIN | POLLRDHUP, 0 };
	struct socket_state *state;

	if (listener->stand_in->parked >= 0)
		return take_fd(&listener->stand_in->parked);
	if (poll(&ready, 1, 0) <= 0)
		return -EAGAIN;
	if (ready.revents & POLLRDHUP) /* it has been shut down */
		return -EINVAL;

	cleanup_close int sock = or_errno(accept4(call->sock, NULL, NULL, SOCK_CLOEXEC));
	int r = sock < 0 ? sock : stand_in_new(call, sock, &state);
	if (r == 0)
		r = sockopts_replay(listener->options, AF_UNIX, call->sock, sock, NULL);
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
	cleanup_close int sock = binding && binding->listening
					 ? next_connection(call, listener, &binding->local)
					 : -EINVAL;

	if (sock < 0)
		return sock == -EAGAIN ? CALL_HELD : sock;

	const struct socket_state *state = b4ns_fdtable_find(call->context->sockets, sock);
	int r = call->args[1] ? call_write_name(call, &state->peer) : 0;
	if (r == 0)
		r = or_errno(ioctl(sock, FIONBIO, &(int){ flags_of(call) & SOCK_NONBLOCK }));
	if (r == 0)
		r = notify_reply_fd(call->notify, call->request.id, sock,
				    flags_of(call) & SOCK_CLOEXEC);
	/* Natively, an interrupted call or a full table leaves the connection in the queue. */
	if (r == -ENOENT || r == -EMFILE)
		listener->stand_in->parked = take_fd(&sock);
	return r < 0 ? r : CALL_ANSWERED;
}

int handle_accept(struct call *call)
{
	if ((flags_of(call) & ~(SOCK_NONBLOCK | SOCK_CLOEXEC)) || call_take(call) < 0 ||
	    !call_has_stand_in(call))
		return CALL_CONTINUE;

	int r = try_accept(call);
	if (r != CALL_HELD)
		return r;
	return fcntl(call->sock, F_GETFL) & O_NONBLOCK
		       ? -EAGAIN
		       : call_hold(call, (struct hold_terms){ try_accept, EPOLLIN, -EAGAIN });
}
