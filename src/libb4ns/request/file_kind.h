/* SPDX-License-Identifier: MIT */
/*
 * Finding out what a caller's descriptor is, without taking a copy of it.
 *
 * Closing a copy of a file on a FUSE mount waits for the server's answer to FUSE_FLUSH. If the
 * server is in the container, it may need a trapped call answered first, and we would deadlock.
 */
#pragma once

#include "call.h"

/* 1 if the descriptor is a socket, 0 if it is not, or a negative errno. */
int file_is_socket(const struct call *call, int number);

/* Whether closing a copy of the descriptor could wait for a FUSE server. True when in doubt. */
bool file_close_may_block(const struct call *call, int number);
