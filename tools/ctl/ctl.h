/* SPDX-License-Identifier: MIT */
/* b4nsctl's subcommands. Each gets the words from its own name on, and returns the exit status. */
#pragma once

int trace_main(char **argv);
int analyze_main(char **argv);

/* Returns the result of an allocation, or exits if it is NULL. cJSON allocates this way too. */
void *must(void *allocated) __attribute__((returns_nonnull));
