/* SPDX-License-Identifier: MIT */
/* Which container holds which socket, by way of /proc. */
#pragma once

#include "entries.h"

struct holding {
	uint64_t inode; /* first, so that a number is a key */
	struct status_entry *entry;
	pid_t pid; /* of one of the entry's processes that have it */
};

/* Whether the pid has not ended, and was there at that time of CLOCK_BOOTTIME. */
bool process_lives(pid_t pid, int64_t since_ms);
/* Stands for a process's network namespace, as in struct status_head. 0 if it has gone. */
uint32_t process_network(pid_t pid);

/*
 * Fills a tsearch tree with a struct holding for each socket, and sets each
 * entry's member and incomplete. A socket that two containers hold is one's.
 */
int holders_find(void **holdings, struct entries *entries);
const struct holding *holder_of(void *const *holdings, uint64_t inode);
