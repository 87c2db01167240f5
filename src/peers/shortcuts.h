/* SPDX-License-Identifier: MIT */
/*
 * A table of shortcuts: for a peer's address and port, the host address of its published listener.
 *
 * The file is a 16-byte magic string and then struct shortcut records, sorted by destination. It
 * never changes once written. Workers map it, so a lookup makes no system call and they all share
 * one copy. Each b4ns-probe makes a table of local peers, and b4ns-etcd one for the other nodes.
 */
#pragma once

#include <stddef.h>

#include "b4ns.h"

/* b4ns-etcd's table, in the runtime directory. It is replaced by rename. */
#define SHORTCUTS_REMOTE_FILE "remote"

struct shortcut {
	struct b4ns_endpoint destination; /* what the program connects to */
	struct b4ns_endpoint host;	  /* where its socket is connected instead */
	uint32_t unused;
	uint64_t owner; /* the peer's token (see token.h), or 0 on another node */
};

/* All zero is an empty table. */
struct shortcut_table {
	const struct shortcut *entries;
	size_t count;
};

/* Sorts the entries in place, and writes them to an empty file. */
int shortcuts_write(int fd, struct shortcut *entries, size_t count);

/* Replaces the table. On failure it is left empty. */
int shortcuts_map(struct shortcut_table *table, int fd);
void shortcuts_unmap(struct shortcut_table *table);

/* NULL if there is none. */
const struct shortcut *shortcuts_find(const struct shortcut_table *table,
				      const struct b4ns_endpoint *destination);
