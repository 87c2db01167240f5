/* SPDX-License-Identifier: MIT */
/*
 * An engine that is cut off from the host's network namespace cannot start a server there. It
 * reserves a worker with the supervisor that runs on the host: see worker/reservation.h.
 */
#pragma once

#include <stdbool.h>

#include "worker/reservation.h"

#define SUPERVISOR_SOCKET "b4ns/supervisor.sock" /* in $XDG_RUNTIME_DIR */

/* Whether only the supervisor can give host sockets to this engine's containers. */
bool supervisor_is_needed(void);

bool supervisor_is_listening(void);

/* Returns the traps that the profile needs. Closing *connection cancels the reservation. */
int supervisor_reserve(int *connection, const struct reservation *reservation,
		       struct b4ns_error *error);

/* Connects to a socket in $XDG_RUNTIME_DIR. Reads on the connection time out. */
int connect_in_runtime_dir(const char *name);
