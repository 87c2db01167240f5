/* SPDX-License-Identifier: MIT */
/*
 * A foreign profile may trap close. A runtime that is refused then waits for ever
 * to close its own copy of the notify descriptor, as that copy keeps calls from
 * failing. So the first process to make a call is killed.
 */
#pragma once

/* Waits for that call, or for the end of the filter's processes. */
void refusal_kill(int notify);

/* The same in a child, for the supervisor, which waits for no peer. */
void refusal_kill_later(int notify);

/* Kills the process of a pidfd, whichever of the user's ids it has. */
void refusal_kill_process(int process);
