/* SPDX-License-Identifier: MIT */
/* TCP connects that take more than one TCP socket: to a Unix path, or to one of several targets. */
#pragma once

#include "decision/decision.h"

static inline bool routes_apply(const struct verdict *verdict)
{
	return verdict->kind == VERDICT_UNIX || verdict->targets > 1;
}

/* connect on a real or an emulated TCP socket, with any verdict. */
int routes_connect(struct call *call, const struct decision *first_decision);
