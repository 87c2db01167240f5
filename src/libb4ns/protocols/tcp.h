/* SPDX-License-Identifier: MIT */
/* TCP sockets. tcp_connect.c has connect, tcp_accept.c accept, and tcp.c the rest. */
#pragma once

#include "decision/decision.h"
#include "request/replace.h"
#include "set_option.h"

/* The operations of handlers/socket_ops.h. */
int tcp_connect(struct call *call, const struct decision *decision);
int tcp_connect_unswitched(struct call *call);
int tcp_bind_host_socket(struct call *call);
int tcp_new_published_socket(const struct call *call, const struct publish *rule);
int tcp_listen(struct call *call, int backlog);
int tcp_accept_published(struct call *call);
int tcp_setsockopt(struct call *call, struct option_call *option);

/*
 * A non-blocking host socket with the options of the call's socket, whose record is `old`.
 * `decision` may be NULL. -EOPNOTSUPP if an option cannot be carried over.
 */
int tcp_new_host_socket(const struct call *call, const struct socket_state *old, int domain,
			const struct decision *decision);
int tcp_move_inside(struct call *call);
/* Handles an accept. `attempt` returns CALL_PENDING while there is no connection. */
int tcp_accept_or_wait(struct call *call, int (*attempt)(struct call *call));

/* The steps of tcp_connect, for a caller that starts its connects in another way. */

/* Whether the socket can start a connection. If not, *result is the call's. */
bool tcp_is_idle(const struct call *call, const struct decision *decision, connect_step *start,
		 int *result);
/* Connects an idle socket as the verdict says, which is not VERDICT_UNIX. */
int tcp_connect_idle(struct call *call, const struct decision *decision, connect_step *start);
/* Refuses what the kernel would refuse for a socket that is bound to `local`. */
int tcp_check_source(const struct address *local, const struct decision *decision);
connect_step tcp_start_connect;
/* After EINPROGRESS: the connect's result if it has one by now, or EINPROGRESS again. */
int tcp_poll_connect(const struct call *call);
/* For a pending connect whose socket has become writable. */
int tcp_resume_connect(struct call *call);
