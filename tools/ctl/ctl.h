/* SPDX-License-Identifier: MIT */
/* b4nsctl's subcommands. Each gets the words from its own name on, and returns the exit status. */
#pragma once

#include <stddef.h>

#include "b4ns.h"

int trace_main(char **argv, struct b4ns_policy *policy);
int analyze_main(char **argv, struct b4ns_policy *policy);

/* Returns the result of an allocation, or exits if it is NULL. cJSON allocates this way too. */
void *must(void *allocated) __attribute__((returns_nonnull));
