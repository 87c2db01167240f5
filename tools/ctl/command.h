/* SPDX-License-Identifier: MIT */
/* Other people's programs, such as Podman and the runtimes, which may hang or leave daemons. */
#pragma once

#include <stdbool.h>

#include "b4ns.h"

bool command_is_executable(const char *path);

/* The path (to be freed) of a program in an absolute directory of PATH, or NULL. */
char *command_find(const char *name);

/*
 * Runs the program at argv[0], and kills it after that many seconds. If it succeeds, *output (to be
 * freed) is what it printed. Otherwise the error has the last line of its standard error.
 */
int command_run(const char *const *argv, int seconds, char **output, struct b4ns_error *error);
