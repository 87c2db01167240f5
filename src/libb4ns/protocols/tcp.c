/* SPDX-License-Identifier: MIT */
/* Making a TCP socket's replacement, and bind, listen and setsockopt on a TCP socket. */
#include "tcp.h"

#include "base/cleanup.h"
#include "base/sock.h"
#include "decision/guess.h"
#include "early.h"
#include "move_inside.h"
#include "publish/published.h"
#include "request/tied_socket.h"

/* A host socket is replaced again if its connect fails and the next connect cannot use it. */
static bool needs_options_record(const struct socket_state *old, const struct decision *decision)
{
	if (!old)
		return false;
	return sockopts_must_be_kept(&old->options) ||
	       (decision && decision_has_fallback(decision));
}

int tcp_new_host_socket(const struct call *call, const struct socket_state *old, int domain,
			const struct decision *decision)
{
	/* Plain TCP for MPTCP too, since a peer can steer an MPTCP socket's subflows. */
	cleanup_close int sock =
		or_errno(socket(domain, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
	struct socket_state *state;

	if (sock < 0)
		return sock;

	int r = call_replay_options(call, old, sock, call->program_domain);
	if (r < 0)
		return r;
	if (domain == call->program_domain && !needs_options_record(old, decision))
		return take_fd(&sock);

	r = socket_state_get(call->container, sock, &state);
	if (r < 0)
		return r;
	if (domain != call->program_domain)
		socket_state_set_program_domain(call->container, state, call->program_domain);
	r = socket_state_copy_options(call->container, old, state);
	return r < 0 ? r : take_fd(&sock);
}

int tcp_new_published_socket(const struct call *call, const struct publish *rule)
{
	const struct socket_state *old = call_socket_state(call);
	cleanup_close int sock = tcp_new_host_socket(call, old, call->domain, NULL);
	struct socket_state *state;

	(void)rule;
	if (sock < 0 || !old || !container_traps_accept(call->container) ||
	    socket_state_find(call->container, sock))
		return take_fd(&sock);

	/* The connections that we give it must inherit its options. */
	int r = socket_state_get(call->container, sock, &state);
	if (r < 0)
		return r;
	r = socket_state_copy_options(call->container, old, state);
	return r < 0 ? r : take_fd(&sock);
}

/* A host socket's record has only what getsockopt cannot tell, so the rest is read now. */
static int copy_options(const struct call *call, int sock, struct socket_state *state)
{
	int r = socket_state_copy_options(call->container, call_socket_state(call), state);

	if (r < 0)
		return r;
	r = move_inside_record_options(call, state);
	if (r < 0)
		return r;
	r = sockopts_replay(&state->options, call->program_domain, call->sock, sock, NULL);
	return r < 0 ? r : tied_socket_restore(call, sock);
}

int tcp_move_inside(struct call *call)
{
	return move_inside(call, SOCKET_TCP, copy_options);
}

int tcp_bind_host_socket(struct call *call)
{
	if (!sock_is_closed(call->sock) || published_find(call))
		return -EINVAL;
	return tcp_move_inside(call);
}

int tcp_listen(struct call *call, int backlog)
{
	/*
	 * Only our own record proves a published bind. An accepted socket reports that port after a
	 * disconnect too, but would listen on a random one.
	 */
	struct binding *binding = published_find(call);

	if (binding)
		return published_listen(call, binding, backlog);
	if (call->netns == NETNS_HOST) {
		/* An inherited listener. We make no call, since it could be shut down meanwhile. */
		if (sock_get(call->sock, SOL_SOCKET, SO_ACCEPTCONN) > 0)
			return 0;
		if (!early_socket_is_unused(call) && !sock_is_unconnected(call->sock))
			return -EINVAL;
		guess_learn(call, false);

		int r = tcp_move_inside(call);
		if (r < 0)
			return r;
	}
	return or_errno(listen(call->sock, backlog));
}

/*
 * A host socket is seldom replaced again, and is then asked for its options. So it needs a record
 * only of those that asking would miss: of keys always, and of the others between two connects.
 * A listener whose accepts we make needs one of all, to pass them on.
 */
static bool host_socket_needs_record(const struct call *call, const struct socket_option *option)
{
	if (option && (option->kind == OPTION_WRITE_ONLY || option->reason == REASON_KEYS))
		return true;
	if (container_traps_accept(call->container) && published_find(call))
		return true;
	/* Before Linux 5.15, nothing shows that a size was set. */
	if (option && option->kind == OPTION_BUFFER && early_socket_is_unused(call))
		return sock_get(call->sock, SOL_SOCKET, SO_BUF_LOCK) < 0;
	if (option_is_same_anywhere(option) && option->kind != OPTION_DERIVED)
		return false;
	return sock_is_closed(call->sock);
}

/* Whether the host's namespace may have refused what the container's would accept. */
static bool is_refusal_by_host(int result)
{
	return result < 0 && result != -EINVAL && result != -EFAULT;
}

int tcp_setsockopt(struct call *call, struct option_call *option)
{
	const struct socket_option *known = option_find(option->level, option->name);

	if (early_socket_is_unused(call) && !option_is_same_anywhere(known)) {
		/* Moving is the last resort, since a copy in another process does not follow. */
		int r = option_is_carried(known) ? set_option_from_copy(call, option, RECORD_ALWAYS)
						 : -EOPNOTSUPP;

		if (!is_refusal_by_host(r))
			return r;
		guess_learn(call, false);
		r = tcp_move_inside(call);
		if (r < 0)
			return r;
	}
	if (call->netns == NETNS_CONTAINER)
		return set_option(call, option, RECORD_ALWAYS);
	/* A listener may change its keys for years, and must go on working past the limit. */
	if (call->netns == NETNS_HOST && host_socket_needs_record(call, known))
		return set_option(call, option, RECORD_IF_ROOM);
	return set_option(call, option, RECORD_NEVER);
}
