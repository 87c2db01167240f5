/* SPDX-License-Identifier: MIT */
/* Which container holds which socket, by way of /proc. */
#pragma once

#include "entries.h"

struct holding {
	uint64_t inode; /* first, so that a number is a key */
	struct status_entry *entry;
	pid_t pid; /* of one of the entry's processes that have it */
};

/*
 * Fills a tsearch tree with a struct holding for each socket, and sets each
 * entry's member and incomplete. A socket that two containers hold is one's.
 */
int holders_find(void **holdings, struct entries *entries);
const struct holding *holder_of(void *const *holdings, uint64_t inode);
