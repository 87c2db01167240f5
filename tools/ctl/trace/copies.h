/* SPDX-License-Identifier: MIT */
/*
 * A switch replaces a socket only in the process that made the call. Another that got the socket
 * earlier, by fork or SCM_RIGHTS, keeps the old one: a stale copy.
 */
#pragma once

#include "record.h"

struct copies {
	pid_t *holders; /* the processes that have the original socket */
	size_t count;
	size_t in_flight; /* SCM_RIGHTS messages that carry it */
	bool replaced;	  /* the switch has happened */
};

/* Takes the socket's next record, and returns whether that call uses a stale copy. */
bool copies_follow(struct copies *copies, const struct record *record);
/* The socket is switched in this process. */
void copies_replace(struct copies *copies, int64_t pid);
void copies_clear(struct copies *copies);
