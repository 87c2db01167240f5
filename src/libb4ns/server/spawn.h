/* SPDX-License-Identifier: MIT */
/* Starting b4ns-server. */
#pragma once

#include "b4ns.h"

/*
 * Returns a stream socket to its standard input. The server is not our child, and we get no
 * SIGCHLD. id and options may be NULL.
 */
int spawn_server(const char *id, const char *const *options, struct b4ns_error *error);
