/* SPDX-License-Identifier: MIT */
/* Which container holds which socket. */
#pragma once

#include "entries.h"

struct holder {
	uint64_t inode; /* of the socket; first, for compare_inodes */
	struct status_entry *entry;
	pid_t pid; /* one of the container's processes that have the socket */
};

struct holders {
	void *tree; /* tsearch(3), of struct holder */
};

/*
 * Finds a holder for each socket of each container, and sets the entries' member and incomplete.
 * A socket that two containers hold counts for one of them.
 */
int holders_scan(struct holders *holders, struct entries *entries);
const struct holder *holders_find(const struct holders *holders, uint64_t inode);
void holders_clear(struct holders *holders);
