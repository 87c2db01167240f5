/* SPDX-License-Identifier: MIT */
/* Takes the library's and the relay's decisions to the log, the status and the recorders. */
#pragma once

#include "events/event.h"
#include "relay/lookups.h"

/* In each worker, and after each reload. lookups may be NULL. */
void decisions_serve(struct b4ns_context *context, const struct b4ns_policy *rules,
		     struct lookups *lookups, pid_t container);

/* Sends the recorders an EVENT_SERVING or an EVENT_FLUSH. */
void decisions_mark(enum event_kind kind);
