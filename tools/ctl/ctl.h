/* SPDX-License-Identifier: MIT */
/* b4nsctl's subcommands. Each gets the words from its own name on, and returns the exit status. */
#pragma once

#include "flags.h"
#include "json.h"

int check_main(char **argv);
int status_main(char **argv);
int trace_main(char **argv);
int analyze_main(char **argv);

/* Returns the result of an allocation, or exits if it is NULL. cJSON allocates this way too. */
void *must(void *allocated) __attribute__((returns_nonnull));

/* For tsearch and qsort, on structures that start with a 64-bit number. */
int compare_numbers(const void *a, const void *b);

/* A report is made as JSON, and printed as that if --json was given. Logs a failure. */
extern const struct flag report_flags[];
int report_print(const cJSON *report, void (*print_text)(const cJSON *report));
int report_flush(void);
