/* SPDX-License-Identifier: MIT */
/*
 * Namespace helpers: processes that make a system call from inside the container.
 *
 * We own the container's user namespace, so we hold every capability over it, and we see the
 * host's files. A call whose outcome depends on who makes it must not run with those rights. It is
 * given to a namespace helper: a long-lived fork of this process that has joined the caller's user
 * namespace, and for each job takes on the caller's identity (identity.h).
 *
 * A helper is started when first needed, one for each user namespace, and appears in ps as
 * b4ns-deputy. It is not under the container's seccomp filter but has an allowlist of its own, is
 * not dumpable, and stays outside the container's pid namespace.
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

/* Further results of a job with `may_block`, far from any errno and any other special result. */
enum {
	NSHELPER_BLOCKED = INT_MIN / 2, /* it is under way: submit the same job again later */
	NSHELPER_TOO_MANY_BLOCKED,	/* it was not started */
};

/*
 * Runs in the helper, on copies of the job's descriptors and data. Returns a value or a negative
 * errno. It must be async-signal-safe, and make only calls that nshelper.syscalls allows.
 */
typedef int nshelper_task(const int *fds, void *data, size_t length);

struct nshelper_job {
	nshelper_task *task;
	const int *fds;
	size_t fd_count;
	const void *data;
	size_t length;
	bool returns_fd; /* the task's result is a descriptor, to be passed back to us */
	bool uses_cwd;	 /* it looks up a relative path */
	/* It looks up a path, and fds[0] is the call's socket. See blocked_jobs.h. */
	bool may_block;
	/*
	 * A network namespace to join first, or NULL. The job then goes to the helper in the user
	 * namespace that owns it, which need not be the caller's.
	 */
	const int *netns;
	/* Keep the rights of the namespace's owner, and do not take on the caller's identity. */
	bool as_owner;
	bool any_groups; /* see struct identity */
};

struct nshelper {
	pid_t pid; /* 0 for a free slot */
	int sock;
	ino_t userns; /* the inode number of its user namespace */
};

/* The pool. All zero is an empty one. */
struct nshelpers {
	struct nshelper slots[4];
	size_t next_victim; /* a new helper replaces the others in round-robin order */
	struct blocked_jobs blocked;
};

/*
 * Runs the job for the thread behind a notification, and waits for the result for as long as the
 * notification is valid. With notify -1 nothing proves that `tid` is still the same thread, so the
 * job must be one that is harmless under any identity.
 */
int nshelpers_run(struct nshelpers *nshelpers, int notify, __u64 id, pid_t tid,
		  const struct nshelper_job *job);

/* Kills the pool's helpers. Blocked jobs go on: blocked_jobs_free ends those. */
void nshelpers_stop(struct nshelpers *nshelpers);
