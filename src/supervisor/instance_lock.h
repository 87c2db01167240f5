/* SPDX-License-Identifier: MIT */
/*
 * A restarted supervisor has no channel to the keepers of its predecessor, so a reload misses
 * them. To be able to warn of that, each supervisor takes a shared lock that its keepers inherit.
 * The lock is on the socket's directory, at an offset that is a hash of the socket's name.
 */
#pragma once

#include <stdbool.h>
#include <sys/un.h>

/* The lock lasts while this process or a child does. A failure costs only the warning. */
void instance_lock_take(const struct sockaddr_un *address);

/* Whether keepers of an earlier supervisor on the same socket are still running. */
bool instance_lock_held_by_others(void);
