/* SPDX-License-Identifier: MIT */
/* What was denied, with the flag that would allow each. A process has only one summary. */
#pragma once

#include "event.h"

void summary_add(const struct event *event);
/* Logs nothing if nothing was denied. */
void summary_log(void);
