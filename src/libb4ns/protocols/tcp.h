/* SPDX-License-Identifier: MIT */
/* Making a connect on the call's socket without waiting, and holding the reply if it must wait. */
#pragma once

#include "request/call.h"

int dial(const struct call *call, const struct raw_address *to);
/* To call->host_address. */
call_dialer dial_new_host;

/* Whether the TCP socket can start a connection. If not, *answer is the call's result. */
bool dial_is_idle(const struct call *call, int *answer);

/* Whether the result means that the next target of the call's route should be tried. */
bool dial_should_skip(const struct call *call, int result);
/* Ends the call's round, unless the result leaves it open. Returns the result. */
int dial_settle(const struct call *call, int result);
