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
 * Opens the files of a worker's helpers, so that this process and its forks go on starting those of
 * their own release after an upgrade.
 */
void helpers_hold(void);

/*
 * Starts a worker's helper, with the socket `link` as its standard input. It gets the worker's
 * standard error, log level and container id. The kernel names it after a descriptor's number, so
 * it must set its own name.
 */
pid_t helper_start_linked(const char *name, int link);
