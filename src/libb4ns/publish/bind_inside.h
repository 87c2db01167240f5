/* SPDX-License-Identifier: MIT */
/* bind on an IP socket that is not the host's, with the caller's rights and not ours. */
#pragma once

#include "request/call.h"

/* The address of a bind. False if the kernel will refuse it. */
bool bind_read_address(const struct call *call, struct address *local);

/* Whether the call's socket is bound already. */
bool bind_socket_has_port(const struct call *call);

/* Binds the call's socket to the call's address. */
int bind_inside(const struct call *call);

/*
 * Has the kernel judge the address and the caller's rights in the container's namespace, before
 * the socket is replaced by the host's. 0 if the bind would succeed there.
 */
int bind_check_inside(const struct call *call, const struct address *local);
