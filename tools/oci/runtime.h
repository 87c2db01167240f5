/* SPDX-License-Identifier: MIT */
/* What the real runtime says of itself through its `features` command. */
#pragma once

#include <stdbool.h>

#define FLAG_WAIT_KILLABLE "SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV"

/* Whether it can load a filter with this flag on this kernel. False if it has no such command. */
bool runtime_supports_seccomp_flag(const char *runtime, const char *flag);
