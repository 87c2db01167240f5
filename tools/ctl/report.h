/* SPDX-License-Identifier: MIT */
/* A subcommand builds its report as JSON, and prints it as that or as text. Failures are logged. */
#pragma once

#include "base/json.h"
#include "cli/flags.h"

/* --json */
extern const struct flag report_flags[];

int report_print(const cJSON *report, void (*print_text)(const cJSON *report));
/* Fails if any write to standard output has. */
int report_flush(void);
