/* SPDX-License-Identifier: MIT */
/* Starting another program, and waiting for it. */
#pragma once

#include <limits.h>
#include <stddef.h>
#include <sys/types.h>

/* In place of a descriptor. Neither can be mistaken for a negative errno. */
#define CHILD_INHERIT INT_MIN
#define CHILD_DEV_NULL (INT_MIN + 1)

/* Give all three. They are installed in this order, so none may name an earlier one's number. */
struct child_stdio {
	int input, output, error;
};

enum child_flags {
	CHILD_NEW_SESSION = 1 << 0, /* setsid, and no signal blocked */
	CHILD_NO_ENVIRONMENT = 1 << 1,
	CHILD_SEARCH_PATH = 1 << 2, /* otherwise argv[0] is a path */
};

/* Returns the pid, or a negative errno, which may be that of the exec. */
pid_t child_spawn(const char *const *argv, struct child_stdio stdio, unsigned flags);
/* The same, but executes `file` in place of argv[0]. */
pid_t child_spawn_file(const char *file, const char *const *argv, struct child_stdio stdio,
		       unsigned flags);

/*
 * Calls a function in a child that shares our memory, but has its own copy of the descriptor table.
 * We are suspended until it exits, which sends us no signal. All signals are blocked in it, so no
 * handler of the embedding program runs there.
 */
int child_run_in_our_memory(int (*function)(void *data), void *data);

/*
 * Reaps a child, even one that was cloned without an exit signal. Returns its wait status, which is
 * 0 for success, or a negative errno.
 */
int child_wait(pid_t pid);

/*
 * Runs a program to its end with /dev/null as its input and standard error, and returns its wait
 * status. *output, to be freed, is then what it printed. -EFBIG if that is more than `limit`.
 */
int child_capture(const char *const *argv, unsigned flags, size_t limit, char **output);
