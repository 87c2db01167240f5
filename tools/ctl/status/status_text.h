/* SPDX-License-Identifier: MIT */
/* The report of b4nsctl status, for a terminal. */
#pragma once

#include <cJSON.h>

void status_print_text(const cJSON *report);
