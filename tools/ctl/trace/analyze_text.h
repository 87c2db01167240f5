/* SPDX-License-Identifier: MIT */
/* The report of b4nsctl analyze, for a terminal. */
#pragma once

#include <cJSON.h>

void analyze_print_text(const cJSON *report);
