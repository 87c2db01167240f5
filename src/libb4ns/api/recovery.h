/* SPDX-License-Identifier: MIT */
/* Carrying on from the journal of a worker that has died. */
#pragma once

#include "context.h"

/* Replaces what the records had on that worker's heap. Call it before any record is used. */
int recover_socket_states(struct container *container);

/* Answers the calls that it left. Call it once the notify descriptors and callbacks are set. */
void recover_calls(struct b4ns_context *context);
