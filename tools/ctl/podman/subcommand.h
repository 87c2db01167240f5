/* SPDX-License-Identifier: MIT */
/* What b4nsctl enable and disable have in common. */
#pragma once

#include "cli/flags.h"
#include "setup.h"

#define PODMAN_SECONDS 60 /* for an answer */

/* Parses the command line, runs the action, and returns the exit status. */
int subcommand_run(const struct program *program, char **argv,
		   int (*action)(const struct setup *setup, struct b4ns_error *error));
