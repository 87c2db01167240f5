/* SPDX-License-Identifier: MIT */
/*
 * Emulated TCP: a Unix socket that has replaced a program's TCP socket, for a `unix:PATH` in
 * --publish or --route.
 *
 * It is made in the container's network namespace, where abstract names are the container's, and
 * we connect or bind it with our view of the files. So it can do nothing that the container could
 * not do with a Unix socket of its own, except talk to that peer. An accepted one has the
 * client's namespace, but comes with a name and a peer, and can change neither.
 *
 * emulated_options.c keeps its TCP and IP options, and emulated_accept.c accepts on it.
 */
#pragma once

#include "decision/decision.h"
#include "set_option.h"

/* The part of such a socket's record that is on the heap. */
struct emulated_tcp {
	int accepted[2]; /* a listener's connections that the program has yet to get, or negative */
	size_t option_count;
	struct stored_option {
		uint8_t level, name, length;
		char value[16];
	} options[];
};

struct emulated_tcp *emulated_tcp_new(void);
void emulated_tcp_free(struct emulated_tcp *emulated);

/* The operations of handlers/socket_ops.h. */
int emulated_tcp_connect_unswitched(struct call *call);
int emulated_tcp_move_inside(struct call *call);
int emulated_tcp_bind_host_socket(struct call *call);
int emulated_tcp_new_published_socket(const struct call *call, const struct publish *rule);
int emulated_tcp_listen(struct call *call, int backlog);
int emulated_tcp_accept(struct call *call);
int emulated_tcp_setsockopt(struct call *call, struct option_call *option);
int emulated_tcp_getsockopt(struct call *call);

/* For VERDICT_UNIX: replaces the call's idle TCP socket, which is inside, and connects. */
int emulated_tcp_connect(struct call *call, const struct decision *decision);

/* Whether it has a peer or listens. */
bool emulated_tcp_is_busy(int sock);

/* For the emulated_*.c files. */

/* Makes `sock` emulate the call's socket, or one accepted from it, with the same options. */
int emulated_tcp_track(const struct call *call, int sock, struct socket_state **state);
/* An address for one end of a connection, since a Unix socket has none that TCP programs know. */
struct address emulated_tcp_make_up_address(struct container *container, bool v4);

/* Stores the TCP and IP options of the call's socket, which may be emulated itself. */
int emulated_options_copy(const struct call *call, struct emulated_tcp **emulated);
/* Sets the stored options on a real TCP socket. */
int emulated_options_apply(const struct emulated_tcp *emulated, int sock);
