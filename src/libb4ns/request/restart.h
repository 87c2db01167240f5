/* SPDX-License-Identifier: MIT */
/*
 * Calls that a signal restarts.
 *
 * The kernel can restart a call after we have made it, even after it has
 * accepted our reply, and the second notification looks like any other. So a
 * thread that repeats its latest connect or bind, on the same socket with the
 * same address, gets the first one's success and not EISCONN or EINVAL. If it may
 * have missed a connect's EINPROGRESS, it gets that again and not EALREADY.
 */
#pragma once

#include "call.h"

/* Whether the loaded call repeats the thread's latest, which took effect. */
bool restart_is_repeat(const struct call *call);

/* Remembers the call if it took effect, and returns the result that the program should get. */
int restart_settle(const struct call *call, int result);

/* Notes whether the kernel accepted the reply. */
void restart_replied(const struct call *call, int result, bool delivered);

/*
 * What a send has sent without being able to say so. Its repeat reports that,
 * and sends nothing. A repeat after an accepted reply cannot be told from a new send.
 */
void restart_note_progress(const struct call *call);
int restart_progress(const struct call *call);
