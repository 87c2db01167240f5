/* SPDX-License-Identifier: MIT */
/*
 * A foreign profile may trap close. A runtime that is refused then waits for ever
 * to close its own copy of the notify descriptor, as that copy keeps calls from
 * failing. So the first process to make a call is killed.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Waits for that call, or for the end of the filter's processes. */
void refusal_kill(int notify);

/* The same in a child, for the supervisor, which waits for no peer. */
void refusal_kill_later(int notify);

/* Kills the process of a pidfd, whichever of the user's ids it has. */
void refusal_kill_process(int process);

/* Whether an earlier supervisor's worker serves the container, so that ours has only an exec. */
bool refusal_is_of_exec(pid_t pid);

/*
 * Whether a refused container must be killed. Failed calls do not stop one that has a network,
 * since a datagram needs none.
 */
bool refusal_needs_kill(pid_t pid, bool under_engine);
