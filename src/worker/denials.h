/* SPDX-License-Identifier: MIT */
/*
 * A container's latest denials, for b4nsctl status. They are in a file beside its status entry,
 * which is made at the first denial: an array of these, the newest first, in which unused ones have
 * no count. A worker rewrites it without a lock, so a reader trusts none of it.
 * A release that changes the layout must change the suffix.
 */
#pragma once

#include "events/event.h"

#define DENIALS_SUFFIX ".denials"
#define DENIALS_KEPT 10

struct denial {
	uint64_t count; /* of those with this destination and program, while it has been listed */
	struct event latest;
};

void denials_add(const struct event *event);
