/* SPDX-License-Identifier: MIT */
/*
 * Guessing whether a process will connect its next TCP socket to the outside.
 *
 * At first the guess is that it will do what it did last. But that is always wrong for a proxy that
 * takes an inside and an outside upstream in turn. So, like a two-level branch predictor, we learn
 * what follows each history of four sockets.
 *
 * An unconnected host socket tells about the host's interfaces. So the guess is never "outside" for
 * a process that the rules in force have not allowed a host socket, and a child does not inherit
 * it.
 */
#pragma once

#include "request/call.h"

/* Notes whether a host socket would have served for the call's socket from the start. */
void guess_learn(const struct call *call, bool outside);

/* For a call of socket. If it returns true, it has set call->thread. */
bool guess_is_outside(struct call *call);
