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

#define STALLED_MAX 128

struct stalled_job {
	uint64_t digest; /* of the thread, its socket, the task and the data */
	int notify;
	__u64 id; /* of the call that asked last */
	pid_t pid;
	int sock;
	uint64_t asked_at;
	struct stalled_job *next;
};

struct stalled {
	struct stalled_job *first;
	size_t count;
};

/* On success, the list owns the namespace helper. */
int stalled_add(struct stalled *stalled, struct stalled_job job);
/* The job with that digest, or NULL. It notes that this call has asked. */
struct stalled_job *stalled_find(struct stalled *stalled, uint64_t digest, int notify, __u64 id);
/* Frees the record, and leaves the namespace helper to the caller. */
void stalled_remove(struct stalled *stalled, struct stalled_job *job);

/* Ends the namespace helpers that no call waits for. */
void stalled_sweep(struct stalled *stalled);
void stalled_free(struct stalled *stalled);
