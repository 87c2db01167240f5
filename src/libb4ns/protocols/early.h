/* SPDX-License-Identifier: MIT */
/*
 * Early sockets: TCP sockets that are the host's from the moment that socket() returns.
 *
 * Nothing has to be repaired when such a socket connects, so the cost does not depend on the
 * program's descriptors or epoll sets. If decision/guess.h was wrong, the socket is moved inside.
 *
 * An early socket needs no guard of its own. It is a host socket without a connection, like one
 * whose connect has failed, and every call on it passes the policy. It has a record only if an
 * option needs one. We keep no copy, which would make its epoll registrations outlast its close.
 */
#pragma once

#include "request/call.h"

/* Answers a call of socket for TCP: with an early socket, or with CALL_CONTINUE. */
int early_socket(struct call *call, int domain, int type);

/* Call it after answering a connect. It makes the next early socket while the peer is at work. */
void early_socket_make_spare(const struct container *container);

/* Whether the call's socket is an early one that has not been used since. */
bool early_socket_is_unused(const struct call *call);
