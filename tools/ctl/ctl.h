/* SPDX-License-Identifier: MIT */
/* b4nsctl's subcommands. Each gets the words from its own name on, and returns the exit status. */
#pragma once

#include "base/json.h"
#include "cli/flags.h"
#include "cli/out_of_memory.h"

int check_main(char **argv);
int status_main(char **argv);
int trace_main(char **argv);
int analyze_main(char **argv);

/* For tsearch and qsort, on structures that start with a 64-bit number. */
int compare_numbers(const void *a, const void *b);
/* For tdestroy, on a tree that does not own its nodes. */
void keep_node(void *node);

/* A report is made as JSON, and printed as that if --json was given. Logs a failure. */
extern const struct flag report_flags[];
int report_print(const cJSON *report, void (*print_text)(const cJSON *report));
int report_flush(void);

void status_print_text(const cJSON *report);
void analyze_print_text(const cJSON *report);
