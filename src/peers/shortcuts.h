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
#define PEERS_REMOTE_FILE "remote"

struct peer {
	struct b4ns_endpoint dialled, host;
	uint32_t unused;
	uint64_t owner; /* a neighbour's token (see neighbours.h), or 0 on another node */
};

struct peer_table {
	const struct peer *peers;
	size_t count;
};

/* Sorts the peers, and writes them to an empty file. */
int peers_write(int fd, struct peer *peers, size_t count);

/* Replaces the table, which is zeroed at first. On failure it is left empty. */
int peers_map(struct peer_table *table, int fd);
void peers_unmap(struct peer_table *table);

const struct peer *peers_find(const struct peer_table *table, const struct b4ns_endpoint *dialled);
