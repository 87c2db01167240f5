/* SPDX-License-Identifier: MIT */
/*
 * Building block: a block of state for each of the container's sockets (b4ns_fdtable_*).
 *
 * The key is SO_COOKIE, which the kernel never reuses, so the state follows a socket through dup,
 * fork, exec and SCM_RIGHTS. The table holds no descriptor, which would keep the socket open.
 *
 * close is not trapped. Instead each tracked socket is added to a private epoll set, the liveness
 * epoll. An epoll set holds no reference to its files, and the kernel removes a file from it when
 * the file is freed. A sweep reads the set's fdinfo, and drops the records that it no longer
 * lists. One runs whenever the table has doubled, so the amortised cost is constant.
 *
 * The public table keeps its records on the heap. This header adds a store, which keeps them and
 * the liveness epoll where forked children share them, so that they outlive a worker's crash.
 */
#pragma once

#include <stdbool.h>

#include "b4ns.h"

struct fdtable_store {
	struct fdtable_slots *slots; /* in shared memory; NULL until the store is open */
	size_t state_size, limit;
	int liveness_epoll;
};

/* Zeroed memory that forked children share, and that costs nothing until it is used. Or NULL. */
void *map_shared(size_t size);

/* Close the store after a failure too. */
int fdtable_store_open(struct fdtable_store *store, size_t state_size, size_t limit);
void fdtable_store_close(struct fdtable_store *store);

/*
 * Makes a table of the records that the store already has. b4ns_fdtable_free calls `release` on
 * each, but leaves them in the store.
 */
int fdtable_new_in(struct b4ns_fdtable **table, const struct fdtable_store *store,
		   void (*release)(void *state));

/* This includes sockets that were closed since the last sweep. */
size_t fdtable_count(const struct b4ns_fdtable *table);
