/* SPDX-License-Identifier: MIT */
/* A thread's credentials, and taking them on. All of it is async-signal-safe. */
#pragma once

#include <stdbool.h>

#define IDENTITY_STATUS_MAX 8192

enum {
	IDENTITY_PROC_DIR,
	IDENTITY_ROOT,
	IDENTITY_CWD,
	IDENTITY_FDS
};

/*
 * It must be captured while the thread's call is waiting. Afterwards the thread
 * can enter a new user namespace, whose capabilities look just the same.
 */
struct identity {
	int fds[IDENTITY_FDS];
	/*
	 * As read outside the user namespace. Inside, every unmapped id reads as
	 * the same overflow id, so only this can prove two identities equal.
	 */
	char status[IDENTITY_STATUS_MAX];
	/* Its capabilities are in another user namespace than the one where it is taken on. */
	bool foreign;
};

/* Consumes proc_dir, the thread's /proc/TID. Release the identity after a failure too. */
int identity_capture(struct identity *identity, int proc_dir, bool with_cwd);
void identity_release(struct identity *identity);

/* Makes all permitted capabilities effective, and keeps them through changes of uid. */
int identity_raise(void);

/*
 * Takes on the ids, groups, umask, root, directory and effective capabilities.
 * our_status was opened outside the user namespace. -EPERM: the ids cannot be had.
 */
int identity_assume(const struct identity *identity, int our_status);
