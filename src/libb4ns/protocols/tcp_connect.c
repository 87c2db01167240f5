/* SPDX-License-Identifier: MIT */
#include "tcp.h"

#include <sys/epoll.h>

#include "api/context.h"
#include "base/cleanup.h"
#include "base/sock.h"
#include "base/unix_path.h"
#include "unix_filter.h"

/* How long a non-blocking connect waits for room in a Unix listener's backlog. */
#define BACKLOG_PATIENCE (1000 * NSEC_PER_MSEC)

/*
 * An address that TCP refuses with ENETUNREACH before it does anything. On a
 * socket that has a connection, or has just lost one, connect never looks at
 * its address, so this draws the kernel's own answer with no risk of dialling.
 * It has the destination's port, as a Landlock domain that we are in judges that first.
 */
static struct raw_address nowhere(const struct call *call)
{
	/* The port is at the same offset in both families. */
	in_port_t port = call->host_address.in.sin_port ?: call->address.in.sin_port;
	struct address multicast = { ip_from_v4(htonl(INADDR_ALLHOSTS_GROUP)), ntohs(port) };

	if (call->domain == AF_INET6)
		multicast.ip = (struct in6_addr){ .s6_addr = { 0xff, 0x01, [15] = 1 } };
	return address_to_raw(&multicast, call->domain);
}

static int connect_task(const int *fds, void *address, size_t length)
{
	return or_errno(connect(fds[0], address, length));
}

static int connect_as_caller(const struct call *call)
{
	return unix_filter_applies(call) ? unix_filter_connect(call)
					 : call_address_as_caller(call, connect_task);
}

/*
 * Returns whether the program expects to wait. If so, the socket is made
 * non-blocking until the end of `attempt`: no longer, since the program shares the flag.
 */
static bool stop_blocking(const struct call *call)
{
	bool can_wait = call->type == SOCK_STREAM || call->type == SOCK_SEQPACKET;

	return can_wait && sock_blocks(call->sock) && sock_set_blocking(call->sock, false) == 0;
}

/* The errors are those that a TCP program knows. */
static int connect_stand_in(const struct call *call)
{
	const char *path = call->host_address.un.sun_path;
	int r = policy_is_misled(call->context->rules, call->context->policy, path)
			? -ELOOP
			: path_connect(call->sock, path);

	if (r == -ELOOP)
		context_log(call->context, LOG_WARNING,
			    "%s has a symbolic link, which is not followed: name the socket itself",
			    path);
	return r == -ENOENT || r == -ENOTDIR || r == -ELOOP || r == -EPROTOTYPE ? -ECONNREFUSED : r;
}

static int attempt(const struct call *call, const struct raw_address *to, bool blocks)
{
	int r = call->inet		  ? or_errno(connect(call->sock, &to->any, to->length))
		: call_has_stand_in(call) ? connect_stand_in(call)
					  : connect_as_caller(call);

	/* A near peer has answered already, which saves a hold. */
	if ((blocks || call->round.left) && call->tcp && r == -EINPROGRESS) {
		const struct raw_address again = nowhere(call);

		r = or_errno(connect(call->sock, &again.any, again.length));
		r = r == -EALREADY ? -EINPROGRESS : r;
	}
	if (blocks)
		sock_set_blocking(call->sock, true);
	/* We know already, but natively a program never does. */
	return r == 0 && !blocks && (call->round.left || call_has_stand_in(call)) ? -EINPROGRESS
										  : r;
}

bool dial_should_skip(const struct call *call, int result)
{
	static const int refusals[] = { ECONNREFUSED, EHOSTUNREACH, ENETUNREACH,  ETIMEDOUT,
					EACCES,	      EAGAIN,	    EAFNOSUPPORT, EADDRNOTAVAIL };

	for (size_t i = 0; call->round.left && i < ARRAY_SIZE(refusals); i++)
		if (result == -refusals[i])
			return true;
	return false;
}

int dial_settle(const struct call *call, int result)
{
	struct socket_state *state =
		call->round.left && result != CALL_HELD ? call_state(call) : NULL;

	if (state)
		state->round.left = 0;
	return result;
}

/* Only a second connect moves a TCP socket from connecting to connected, or back to unconnected. */
static int resume_connecting(struct call *call)
{
	const struct raw_address again = nowhere(call);
	int r = call->tcp ? attempt(call, &again, stop_blocking(call)) : -ENETUNREACH;

	if (r == -ENETUNREACH) {
		/* Another thread's shutdown leaves an unconnected socket with an error. */
		int error = sock_get(call->sock, SOL_SOCKET, SO_ERROR);

		return error > 0 ? -error : call->tcp ? r : error;
	}
	/* If another thread has made that second call, this one has succeeded with it. */
	return r == -EALREADY ? CALL_HELD : r == -EISCONN ? 0 : r;
}

static int resume_or_skip(struct call *call)
{
	int r = resume_connecting(call);

	call->resumed = sock_cookie(call->sock);
	return dial_should_skip(call, r) ? CALL_AGAIN : dial_settle(call, r);
}

/* Nothing signals that a Unix listener's backlog has room again. */
static int resume_queueing(struct call *call)
{
	int r = attempt(call, &call->address, stop_blocking(call));

	return r == -EAGAIN || r == NSHELPER_BLOCKED ? CALL_HELD : r;
}

static int resume_stalled(struct call *call)
{
	bool blocks = stop_blocking(call);
	int r = attempt(call, &call->address, blocks);

	if (r == NSHELPER_BLOCKED)
		return CALL_HELD;
	call->resumed = sock_cookie(call->sock);
	return r == -EAGAIN && blocks ? CALL_AGAIN : r;
}

static int attempt_or_hold(const struct call *call, const struct raw_address *to, bool blocks)
{
	int r = attempt(call, to, blocks);
	bool pending = r == -EINPROGRESS || r == -EALREADY;

	if (r == NSHELPER_BLOCKED)
		return call_hold_stalled(call, resume_stalled);
	if (pending && call->round.left && call->tcp && (blocks || !sock_has_peer(call->sock)))
		return call_hold(call, (struct hold_terms){ resume_or_skip, EPOLLOUT, -EINPROGRESS,
							    blocks ? 0 : call->round.until });
	if (pending && blocks)
		return call_hold(call, (struct hold_terms){ resume_connecting, EPOLLOUT, r });
	if (r == -EAGAIN && call_has_stand_in(call) && !call->round.left)
		return call_hold(call,
				 (struct hold_terms){ resume_queueing, 0, -ETIMEDOUT,
						      blocks ? 0 : now_ns() + BACKLOG_PATIENCE });
	if (r == -EAGAIN && blocks && call->shown == AF_UNIX)
		return call_hold(call, (struct hold_terms){ resume_queueing, 0, r });
	return r;
}

int dial(const struct call *call, const struct raw_address *to)
{
	return attempt_or_hold(call, to, stop_blocking(call));
}

int dial_new_host(const struct call *call, bool blocks)
{
	return attempt_or_hold(call, &call->host_address, blocks);
}

bool dial_is_idle(const struct call *call, int *answer)
{
	const struct raw_address again = nowhere(call);
	bool untouched = sock_is_unconnected(call->sock);

	/* An "unreachable" or "prohibit" route has its own errno for that address. */
	*answer = dial(call, &again);
	return *answer == -ENETUNREACH ||
	       (untouched && (*answer == -EHOSTUNREACH || *answer == -EACCES));
}
