/* SPDX-License-Identifier: MIT */
/*
 * Stopping a container that b4ns has refused. Closing its notify descriptor makes trapped calls
 * fail with ENOSYS, which is not enough in two cases:
 *
 * - A container that has a network can still send datagrams, without its egress rules.
 * - A foreign profile may trap close. The runtime then blocks for ever in closing its own copy of
 *   the notify descriptor, because that very copy keeps the call from failing.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* The first case: whether the refused process must be killed. */
bool kill_is_needed(pid_t pid, bool under_engine);

/*
 * Whether pid is the first process of a container that an earlier supervisor's worker serves. Our
 * hand-over was then only an exec into it.
 */
bool kill_would_hit_served_container(pid_t pid);

/* Sends SIGKILL, whichever of the user's subordinate ids the process runs as. */
void kill_by_pidfd(int pidfd);

/* The second case: kills the first process to make a trapped call. Returns too if none is left. */
void kill_first_caller(int notify);

/* The same in a child, because the supervisor must not block. */
void kill_first_caller_async(int notify);
