/* SPDX-License-Identifier: MIT */
/* Putting another socket behind a call's descriptor. */
#pragma once

#include "call.h"

/*
 * Starts a connect on the call's socket, which is non-blocking for now, and then passes
 * `blocking` to call_restore_blocking. Returns what a handler does.
 */
typedef int connect_step(const struct call *call, const struct raw_address *to, bool blocking);

struct replacement {
	/* Consumed. It is non-blocking if it is for NETNS_HOST, and otherwise blocking. */
	int sock;
	enum socket_kind kind;
	enum netns_kind netns;
	int domain;
	/* Or NULL. It connects the socket to call->destination before epoll can report it. */
	connect_step *connect;
	bool may_be_replaced_again; /* within this call, if the connect fails */
};

/* Makes it the program's socket and the call's. Returns the connect's result, if there is one. */
int call_replace_socket(struct call *call, struct replacement replacement);

/*
 * Gives `sock` those options of the call's socket that a socket of `domain` has. `state` is the
 * record of the call's socket, or NULL. -EOPNOTSUPP, logged, if an option cannot be carried over.
 */
int call_replay_options(const struct call *call, const struct socket_state *state, int sock,
			int domain);
