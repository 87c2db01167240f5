/* SPDX-License-Identifier: MIT */
/*
 * Connections that we have accepted, and that wait for the program's accept.
 *
 * The program's socket listens in one place. We listen in the others, and give it each connection
 * as it is, so that no byte is copied. Nothing but a connection makes a listener readable. So for
 * each that waits, we make a dummy connection to the program's socket, and exchange the two when
 * the program accepts. The kernel's order, backlog and SO_REUSEPORT thus apply to them too.
 */
#pragma once

#include "request/container.h"

#define WAITING_MAX 4096

struct connection {
	int sock;
	struct address peer;
};

/* flags are those of accept4. The socket is close-on-exec. */
int connection_accept(int listener, int flags, struct connection *connection);

struct waiting_connections {
	struct waiting_connection *first, **end; /* oldest first */
	size_t count;
	/* An epoll set of the dummies, or -1. Its event in the container's set points to this. */
	int events;
};

/* listener is where the host reaches the program's socket. After a failure the client is reset. */
void waiting_add(struct container *container, struct connection connection,
		 const struct address *listener);

/*
 * Whether this connection, which the program's socket has accepted, is a dummy. If so, *real is the
 * one that it stood for, and the caller's to close.
 */
bool waiting_take(struct waiting_connections *waiting, const struct connection *accepted,
		  struct connection *real);

/* Call it when `events` is readable: the listener of a dummy has gone. */
void waiting_dispatch(struct waiting_connections *waiting);

void waiting_free(struct waiting_connections *waiting);
