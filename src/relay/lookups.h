/* SPDX-License-Identifier: MIT */
/*
 * The names that a container has looked up, by address. The table is in memory that its keeper
 * holds, so it outlasts a worker. Only b4ns-relay adds to it, before the container gets the answer.
 * A reader never waits, and is safe whatever the memory holds.
 *
 * It is a hash table with linear probing, whose slots are reused but never emptied.
 */
#pragma once

#include "base/address.h"

#define LOOKUPS_MAX 16384
#define LOOKUPS_PROBES 1024
/* After its last lookup or connect, whatever its TTL: many programs resolve a name only once. */
#define LOOKUP_SECONDS (24 * 3600)
#define LOOKUP_PERMANENT UINT32_MAX /* in place of a time */

struct lookups {
	uint32_t has_permanent; /* otherwise a search for those need not touch every page */
	struct lookup_slot {
		uint32_t version; /* 0 until its first write, and odd during each */
		uint32_t used;	  /* see lookups_now; 0 once it is given up */
		struct in6_addr ip;
	} slots[LOOKUPS_MAX];
	char names[LOOKUPS_MAX][B4NS_NAME_SIZE];
};

/* Returns the descriptor of a new table. */
int lookups_create(void);
/* NULL with errno on failure. */
struct lookups *lookups_map(int fd);
void lookups_unmap(struct lookups *table);

/* In seconds, and never less than LOOKUP_SECONDS. */
uint32_t lookups_now(void);
/* The index at which the search for an address begins. */
size_t lookups_first_slot(const struct in6_addr *ip);
bool lookup_is_live(const struct lookup_slot *slot, uint32_t now);

/* For b4ns_context_set_names, with the table as its data. It counts as a use of each name. */
b4ns_names_fn lookups_next;

void lookups_write(struct lookups *table, size_t index, const struct in6_addr *ip, const char *name,
		   uint32_t used);
