/* SPDX-License-Identifier: MIT */
/* Undoing a switch: a host socket is never bound again, or connected to where policy forbids. */
#pragma once

#include "request/call.h"

/* Gives `sock`, whose record is `state`, the options of the call's socket. */
typedef int copy_options_fn(const struct call *call, int sock, struct socket_state *state);

/* For a copy_options_fn: adds to `state` the options that have been changed on the host socket. */
int move_inside_record_options(const struct call *call, struct socket_state *state);

/*
 * Replaces the call's idle host socket with a socket of this kind in the container, which has
 * the same options and is bound as the program had bound it.
 */
int move_inside(struct call *call, enum socket_kind kind, copy_options_fn *copy_options);
