/* SPDX-License-Identifier: MIT */
/* The other programs of b4ns that this one starts. */
#pragma once

#include <sys/types.h>

/*
 * The path (to be freed) of the one that belongs to this program: in the helpers'
 * directory of its installed tree, even a moved one, or else beside it. NULL if missing.
 */
char *helper_find(const char *name);

/*
 * Runs argv[0], a path, in a session of its own, with input as its standard
 * input and output as its standard output and error. Returns the pid.
 */
pid_t helper_start(const char *const *argv, int input, int output);

/* Starts a worker's helper with `link` as its input, to log as the worker does. */
pid_t helper_start_linked(const char *name, int link);
