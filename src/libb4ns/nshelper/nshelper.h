/* SPDX-License-Identifier: MIT */
/*
 * Namespace helpers: helper processes that make a call from inside the container.
 *
 * We own the container's user namespace and so hold every capability over it,
 * and we see the host's files. A call whose outcome depends on who makes it is
 * therefore given to a namespace helper: a long-lived copy of this process that has
 * joined the caller's user namespace and takes on the caller's identity. It
 * has no filter, is not dumpable, and stays out of the container's pid
 * namespace. One is started when first needed, for each user namespace.
 */
#pragma once

#include <limits.h>
#include <linux/types.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

#include "base/fdpass.h"
#include "blocked_jobs.h"
#include "identity.h"

#define NSHELPER_DATA_MAX (72 * 1024UL)
#define NSHELPER_FDS_MAX (FDPASS_MAX - IDENTITY_FDS - 1)

/* Results that are neither a task's nor those of call.h. Only a job with `may_block` has them. */
enum {
	NSHELPER_BLOCKED = INT_MIN / 2, /* it is under way: ask for the same job again later */
	NSHELPER_TOO_MANY_BLOCKED,
};

/* Runs in the namespace helper, so it must be async-signal-safe. Returns a value or a negative
 * errno. */
typedef int nshelper_task(const int *fds, void *data, size_t length);

struct nshelper_job {
	nshelper_task *task;
	const int *fds;
	size_t fd_count;
	const void *data;
	size_t length;
	bool returns_fd;
	bool uses_cwd;
	bool may_block; /* it uses a path; fds[0] is the call's socket. See blocked_jobs.h. */
	/*
	 * Or NULL. A network namespace to join first. The namespace helper is then the one
	 * in the user namespace that owns it, which need not be the caller's.
	 */
	const int *netns;
	/* Keep the namespace owner's rights, and do not become the caller. */
	bool as_owner;
};

struct nshelper {
	pid_t pid; /* 0 for a free slot */
	int sock;
	ino_t userns;
};

struct nshelpers {
	struct nshelper slots[4];
	size_t next;
	struct blocked_jobs blocked;
};

/*
 * Runs the job for the thread behind a notification, and waits for the result
 * for as long as the notification is valid. With notify -1 there is none, and
 * the job must be one that is harmless whoever the thread turns out to be.
 */
int nshelpers_run(struct nshelpers *nshelpers, int notify, __u64 id, pid_t tid,
		  const struct nshelper_job *job);
/* Those that have stalled go on. */
void nshelpers_stop(struct nshelpers *nshelpers);
