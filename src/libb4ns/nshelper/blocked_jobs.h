/* SPDX-License-Identifier: MIT */
/*
 * Jobs whose namespace helper is blocked in a file system.
 *
 * A FUSE server in the container may need a trapped call answered before it replies to the helper,
 * so to wait for the helper could deadlock. Instead the helper leaves the pool and goes on this
 * list, and the trapped call stays pending and polls by submitting the same job again. A call that
 * a signal has restarted submits the same job too, so the job is done only once.
 */
#pragma once

#include <linux/types.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#define BLOCKED_JOBS_MAX 128

struct blocked_job {
	struct blocked_job *next;
	uint64_t digest; /* identifies the job: of the thread, its socket, the task and the data */

	/* The call that last submitted the job. */
	int notify;
	__u64 id;
	uint64_t submitted_at;

	/* The helper. */
	pid_t pid;
	int sock;
	bool killed; /* and not yet reaped */
};

struct blocked_jobs {
	struct blocked_job *first;
	size_t count;
};

/* On success, the list owns the helper and its socket. */
int blocked_jobs_add(struct blocked_jobs *jobs, struct blocked_job job);
/* The job with that digest, or NULL. Notes that this call has submitted it. */
struct blocked_job *blocked_jobs_find(struct blocked_jobs *jobs, uint64_t digest, int notify,
				      __u64 id);
/* Frees the entry. Its helper and socket are then the caller's to dispose of. */
void blocked_jobs_remove(struct blocked_jobs *jobs, struct blocked_job *job);

/* Kills the helpers that no call waits for any more, and reaps those that have died. */
void blocked_jobs_sweep(struct blocked_jobs *jobs);
/* Kills every helper. One that does not die promptly is left unreaped. */
void blocked_jobs_free(struct blocked_jobs *jobs);
