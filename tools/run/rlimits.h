/* SPDX-License-Identifier: MIT */
/* Resource limits that would leave the command without a network. */
#pragma once

#include "b4ns.h"

/* A write past RLIMIT_FSIZE fails instead of killing us. The command is unaffected. */
void limits_survive_file_size(void);
/* Once the server has us: whether a trapped call succeeds. */
int limits_try_call(struct b4ns_error *error);
/* Which limit to raise after this errno, to append to its message, or "". */
const char *limits_advice(int code);
