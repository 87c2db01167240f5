/* SPDX-License-Identifier: MIT */
/*
 * Which of a process's descriptors are epoll sets.
 *
 * The kernel offers no way from a socket to the sets that watch it, so we keep a list for each
 * process. It needs an update in a new process, after an epoll_create, and when a set has gone.
 *
 * Only a scan of the descriptor table finds a set that dup has moved to another number, and a scan
 * takes time in proportion to the table. But programs hardly ever move a set. So once a few scans
 * of a large table have found none, it is searched only where epoll_create has put one. Likewise,
 * after a few scans in the container, a new process with a large table gets none.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct b4ns_switch;
struct thread;

/* Every number under which the container has had a set, so all that a child can inherit. */
struct known_sets {
	int *numbers;
	size_t count;
	unsigned large_scans;
	bool unreliable; /* a scan has found a set elsewhere, or an epoll_create went unseen */
};

/* Makes the list of the thread's process complete, unless it is known to be. */
int epoll_list_update(struct b4ns_switch *sw, const struct thread *thread);
