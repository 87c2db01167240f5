/* SPDX-License-Identifier: MIT */
/* A table whose records lie in shared memory, where a successor finds them. */
#pragma once

#include <stdbool.h>

#include "b4ns.h"

struct fdtable_store {
	struct fdtable_slots *slots; /* NULL until it is open */
	size_t state_size, limit;
	int living;
};

/* Zeroed memory that costs nothing until it is touched, or NULL. */
void *map_shared(size_t size);

int fdtable_store_open(struct fdtable_store *store, size_t state_size, size_t limit);
void fdtable_store_close(struct fdtable_store *store);

size_t fdtable_count(const struct b4ns_fdtable *table);

/* A table with the store's records. Freeing it releases them, and leaves them there. */
int fdtable_new_in(struct b4ns_fdtable **table, const struct fdtable_store *store,
		   void (*release)(void *state));
