/* SPDX-License-Identifier: MIT */
/*
 * Calls that a signal restarts.
 *
 * The kernel can restart a call after we have made it, even after it has accepted our reply, and
 * the second notification looks like any other. So a thread that repeats its latest connect or
 * bind, on the same socket with the same address, gets the first call's success and not EISCONN
 * or EINVAL. If it may have missed a connect's EINPROGRESS, it gets that again and not EALREADY.
 */
#pragma once

#include "call.h"

/* Whether the call repeats the thread's latest, which took effect. */
bool restart_is_repeat(const struct call *call);

/* Remembers the call if it took effect, and returns the result that the program should get. */
int restart_adjust_result(const struct call *call, int result);

/* Notes whether the kernel accepted the reply. */
void restart_note_reply(const struct call *call, int result, bool accepted);

/*
 * The bytes that a send has sent without being able to report them. Its restart reports them,
 * and sends nothing. A restart after an accepted reply cannot be told from a new send.
 */
void restart_note_bytes_sent(const struct call *call);
int restart_bytes_sent(const struct call *call);
