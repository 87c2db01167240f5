/* SPDX-License-Identifier: MIT */
/*
 * The journal: shared memory that outlives the process that serves a container.
 *
 * The records live here in the first place, so nothing is ever saved. A worker can die between
 * any two stores. The next one trusts each field, and no pointer but those into the policy, which
 * it has from the same parent. Whatever is missing makes a call fail or stay inside.
 */
#pragma once

#include <sys/types.h>

#include "fdtable/fdtable.h"
#include "request/journal_header.h"

struct b4ns_journal {
	pid_t pid;
	int net_dev; /* see request/netns.h */
	struct journal_header *header;
	struct fdtable_store sockets;  /* of struct socket_state */
	struct fdtable_store bindings; /* of struct binding */
};
