/* SPDX-License-Identifier: MIT */
/*
 * Deputies: helper processes that make a call from inside the container.
 *
 * We own the container's user namespace and so hold every capability over it,
 * and we see the host's files. A call whose outcome depends on who makes it is
 * therefore given to a deputy: a long-lived copy of this process that has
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
#include "identity.h"
#include "stalled.h"

#define DEPUTY_DATA_MAX (72 * 1024UL)
#define DEPUTY_FDS_MAX (FDPASS_MAX - IDENTITY_FDS - 1)

/* Results that are neither a task's nor those of call.h. Only a job with `may_stall` has them. */
enum {
	DEPUTY_STALLED = INT_MIN / 2, /* it is under way: ask for the same job again later */
	DEPUTY_TOO_MANY_STALLED,
};

/* Runs in the deputy, so it must be async-signal-safe. Returns a value or a negative errno. */
typedef int deputy_task(const int *fds, void *data, size_t length);

struct deputy_job {
	deputy_task *task;
	const int *fds;
	size_t fd_count;
	const void *data;
	size_t length;
	bool returns_fd;
	bool uses_cwd;
	bool may_stall; /* it uses a path; fds[0] is the call's socket. See stalled.h. */
	/*
	 * Or NULL. A network namespace to join first. The deputy is then the one
	 * in the user namespace that owns it, which need not be the caller's.
	 */
	const int *netns;
	/* Keep the namespace owner's rights, and do not become the caller. */
	bool as_owner;
};

struct deputy {
	pid_t pid; /* 0 for a free slot */
	int sock;
	ino_t userns;
};

struct deputies {
	struct deputy slots[4];
	size_t next;
	struct stalled stalled;
};

/*
 * Runs the job for the thread behind a notification, and waits for the result
 * for as long as the notification is valid. With notify -1 there is none, and
 * the job must be one that is harmless whoever the thread turns out to be.
 */
int deputies_run(struct deputies *deputies, int notify, __u64 id, pid_t tid,
		 const struct deputy_job *job);
/* Those that have stalled go on. */
void deputies_stop(struct deputies *deputies);
