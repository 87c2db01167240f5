/* SPDX-License-Identifier: MIT */
#pragma once

#include <sys/socket.h>

#include "cleanup.h"

/* Out of descriptors, a listener would stay readable for ever. Then this turns its queue away. */
static inline int tcp_accept(int listener, struct sockaddr *peer, socklen_t *length)
{
	int sock = or_errno(accept4(listener, peer, length, SOCK_NONBLOCK | SOCK_CLOEXEC));

	if (sock == -EMFILE || sock == -ENFILE) {
		shutdown(listener, SHUT_RD);
		listen(listener, SOMAXCONN);
	}
	return sock;
}

/* Makes its close a reset, which the peer cannot take for the end of the data. */
static inline void tcp_reset_on_close(int sock)
{
	setsockopt(sock, SOL_SOCKET, SO_LINGER, &(struct linger){ 1, 0 }, sizeof(struct linger));
}
