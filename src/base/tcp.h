/* SPDX-License-Identifier: MIT */
/* For programs that accept and relay TCP connections. */
#pragma once

#include <sys/socket.h>

#include "cleanup.h"

/*
 * accept4. After EMFILE or ENFILE a listener would stay readable for ever, so then this resets the
 * queued connections, by shutting the listener down and listening again.
 */
static inline int tcp_accept(int listener, struct sockaddr *peer, socklen_t *length)
{
	int sock = or_errno(accept4(listener, peer, length, SOCK_NONBLOCK | SOCK_CLOEXEC));

	if (sock == -EMFILE || sock == -ENFILE) {
		shutdown(listener, SHUT_RD);
		listen(listener, SOMAXCONN);
	}
	return sock;
}

/* Makes close send a RST, which the peer cannot mistake for the end of the data. */
static inline void tcp_reset_on_close(int sock)
{
	const struct linger none = { .l_onoff = 1, .l_linger = 0 };

	setsockopt(sock, SOL_SOCKET, SO_LINGER, &none, sizeof(none));
}

static inline void tcp_reset(int sock)
{
	tcp_reset_on_close(sock);
	close(sock);
}
