/* SPDX-License-Identifier: MIT */
/*
 * Namespace helpers whose job is waiting for a file system.
 *
 * A FUSE server in the container may need a trapped call answered before it
 * replies, so we cannot wait with them. The caller's call is held, and asks for
 * the same job again until there is an answer. A call that a signal has restarted
 * asks in the same way, so the job is done once.
 */
#pragma once

#include <linux/types.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#define BLOCKED_JOBS_MAX 128

struct blocked_job {
	uint64_t digest; /* of the thread, its socket, the task and the data */
	int notify;
	__u64 id; /* of the call that asked last */
	pid_t pid;
	int sock;
	uint64_t asked_at;
	struct blocked_job *next;
};

struct blocked_jobs {
	struct blocked_job *first;
	size_t count;
};

/* On success, the list owns the namespace helper. */
int blocked_jobs_add(struct blocked_jobs *stalled, struct blocked_job job);
/* The job with that digest, or NULL. It notes that this call has asked. */
struct blocked_job *blocked_jobs_find(struct blocked_jobs *stalled, uint64_t digest, int notify,
				      __u64 id);
/* Frees the record, and leaves the namespace helper to the caller. */
void blocked_jobs_remove(struct blocked_jobs *stalled, struct blocked_job *job);

/* Ends the namespace helpers that no call waits for. */
void blocked_jobs_sweep(struct blocked_jobs *stalled);
void blocked_jobs_free(struct blocked_jobs *stalled);
