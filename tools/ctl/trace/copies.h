/* SPDX-License-Identifier: MIT */
/* A switch reaches one process. These are the others, which keep the socket from before it. */
#pragma once

#include "record.h"

struct copies {
	pid_t *holders;
	size_t count;
	size_t in_flight; /* messages with SCM_RIGHTS that carry it */
};

/* Returns whether the call uses a copy that the switch has left behind. */
bool copies_follow(struct copies *copies, const struct record *record, bool switched);
/* The switch happens in this process. */
void copies_replace(struct copies *copies, int64_t pid);
