/* SPDX-License-Identifier: MIT */
/*
 * A thread's identity: its ids, groups, capabilities, umask, root and working directory. The
 * library captures it, and a namespace helper takes it on.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#define IDENTITY_STATUS_MAX 8192

enum {
	IDENTITY_PROC_DIR, /* /proc/TID */
	IDENTITY_ROOT,
	IDENTITY_CWD,
	IDENTITY_FDS
};

struct identity {
	int fds[IDENTITY_FDS];
	/*
	 * /proc/TID/status, as read outside the user namespace. Inside, every unmapped id reads as
	 * the same overflow id, so only this text can prove that two threads have the same ids.
	 */
	char status[IDENTITY_STATUS_MAX];
	/* The thread is in another user namespace than the helper, so its capabilities are void. */
	bool foreign;
	/* The job does not depend on supplementary groups, which a helper cannot always adopt. */
	bool any_groups;
};

/*
 * Capture it while the thread's call is waiting. Afterwards the thread could enter a new user
 * namespace, and its full capabilities there would pass for ones in the old. Release the identity
 * after a failure too.
 */
int identity_capture(struct identity *identity, pid_t tid, bool with_cwd);
void identity_release(struct identity *identity);

/* These two are for the helper, and async-signal-safe. */

/* Makes all permitted capabilities effective, and keeps them through changes of uid. */
int identity_raise(void);

/*
 * our_status is /proc/self/status, opened outside the user namespace. -EPERM: this process cannot
 * get those ids and groups.
 */
int identity_assume(const struct identity *identity, int our_status);
