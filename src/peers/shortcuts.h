/* SPDX-License-Identifier: MIT */
/*
 * A table of shortcuts: a header and sorted records in a file that never
 * changes once written. Workers map it, so a lookup reads memory, and any
 * number of them share one copy. b4ns-probe makes one of each container's
 * neighbours, and b4ns-etcd one of the other nodes'.
 */
#pragma once

#include <stddef.h>

#include "b4ns.h"

/* In the runtime directory; replaced by rename. */
#define SHORTCUTS_REMOTE_FILE "remote"

struct shortcut {
	struct b4ns_endpoint destination, host;
	uint32_t unused;
	uint64_t owner; /* a neighbour's token (see token.h), or 0 on another node */
};

struct shortcut_table {
	const struct shortcut *entries;
	size_t count;
};

/* Sorts the peers, and writes them to an empty file. */
int shortcuts_write(int fd, struct shortcut *peers, size_t count);

/* Replaces the table, which is zeroed at first. On failure it is left empty. */
int shortcuts_map(struct shortcut_table *table, int fd);
void shortcuts_unmap(struct shortcut_table *table);

const struct shortcut *shortcuts_find(const struct shortcut_table *table,
				      const struct b4ns_endpoint *dialled);
