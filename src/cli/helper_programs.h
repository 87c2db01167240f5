/* SPDX-License-Identifier: MIT */
/* The other programs of b4ns that this one starts. */
#pragma once

#include <sys/types.h>

/*
 * The path (to be freed) of a program from the same installation as this one, even a
 * moved one: in its libexec directory, or else beside this program. NULL if missing.
 */
char *helper_find(const char *name);

/*
 * Finds and starts a worker's helper, with the socket `link` as its standard input. It
 * gets the worker's standard error, log level and container id.
 */
pid_t helper_start_linked(const char *name, int link);
