/* SPDX-License-Identifier: MIT */
/* Into a container's network. */
#pragma once

#include "b4ns.h"

/*
 * Joins the network namespace of `process`, a /proc/PID, and the user namespace
 * that owns it, if `identity` is its net/dev. -EAGAIN while the process is not
 * dumpable, as a runtime's is until it executes the container's program.
 */
int enter_network(int process, int identity, struct b4ns_error *error);
