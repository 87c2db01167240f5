/* SPDX-License-Identifier: MIT */
/* The options, identity and state of a socket that we hold. */
#pragma once

#include "address.h"

#ifndef SO_NETNS_COOKIE
#define SO_NETNS_COOKIE 71
#endif

/* A non-negative int option, or a negative errno. */
int sock_get(int sock, int level, int name);
int sock_set(int sock, int level, int name, int value);

/* SO_COOKIE and SO_NETNS_COOKIE, which the kernel never reuses. 0, never a cookie, on failure. */
uint64_t sock_cookie(int sock);
uint64_t sock_netns(int sock);

/* The identity of the calling thread's network namespace. */
int sock_own_netns(uint64_t *cookie);

int sock_local(int sock, struct address *address);
int sock_bind(int sock, const struct address *address, int domain);

bool sock_has_peer(int sock);
/* Whether a TCP socket is in TCP_CLOSE: it is not listening, connecting or connected. */
bool sock_is_closed(int sock);
/* Whether it is also new or reset with AF_UNSPEC, as opposed to left by a connection that ended. */
bool sock_is_unconnected(int sock);

bool sock_blocks(int sock);
int sock_set_blocking(int sock, bool blocks);
