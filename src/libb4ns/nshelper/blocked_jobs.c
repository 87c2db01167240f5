/* SPDX-License-Identifier: MIT */
/* The list of jobs that are blocked in a file system. See blocked_jobs.h. */
#include "blocked_jobs.h"

#include <poll.h>
#include <signal.h>

#include "base/child.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "switch/notify.h"

/* How long a job outlives its call: a signal handler may run before the call is restarted. */
#define RESTART_TIMEOUT_NS (500 * NSEC_PER_MSEC)
#define EXIT_TIMEOUT_MS 100

int blocked_jobs_add(struct blocked_jobs *jobs, struct blocked_job job)
{
	struct blocked_job *added = malloc(sizeof(*added));

	if (!added)
		return -ENOMEM;
	*added = job;
	added->submitted_at = now_ns();
	added->next = jobs->first;
	jobs->first = added;
	jobs->count++;
	return 0;
}

struct blocked_job *blocked_jobs_find(struct blocked_jobs *jobs, uint64_t digest, int notify,
				      __u64 id)
{
	for (struct blocked_job *job = jobs->first; job; job = job->next) {
		if (job->killed || job->digest != digest)
			continue;
		job->notify = notify;
		job->id = id;
		job->submitted_at = now_ns();
		return job;
	}
	return NULL;
}

void blocked_jobs_remove(struct blocked_jobs *jobs, struct blocked_job *job)
{
	struct blocked_job **link = &jobs->first;

	while (*link != job)
		link = &(*link)->next;
	*link = job->next;
	jobs->count--;
	free(job);
}

static void kill_helper(struct blocked_job *job)
{
	kill(job->pid, SIGKILL);
	job->killed = true;
}

/*
 * Once a FUSE server has read a request, not even SIGKILL ends the wait for its reply, and waitpid
 * could block for ever. So it is called only after POLLHUP has shown that the helper has exited.
 */
static bool reap(const struct blocked_job *job, int timeout_ms)
{
	struct pollfd hangup = { .fd = job->sock };

	if (poll(&hangup, 1, timeout_ms) <= 0)
		return false;
	child_wait(job->pid);
	return true;
}

static bool is_abandoned(const struct blocked_job *job)
{
	return now_ns() - job->submitted_at > RESTART_TIMEOUT_NS &&
	       !notify_is_valid(job->notify, job->id);
}

void blocked_jobs_sweep(struct blocked_jobs *jobs)
{
	for (struct blocked_job *job = jobs->first, *next; job; job = next) {
		next = job->next;
		if (!job->killed) {
			if (is_abandoned(job))
				kill_helper(job);
		} else if (reap(job, 0)) {
			close(job->sock);
			blocked_jobs_remove(jobs, job);
		}
	}
}

void blocked_jobs_free(struct blocked_jobs *jobs)
{
	int timeout_ms = EXIT_TIMEOUT_MS;

	for (struct blocked_job *job = jobs->first; job; job = job->next)
		kill_helper(job);
	while (jobs->first) {
		/* All were killed together, so after one timeout the rest have had their time. */
		if (!reap(jobs->first, timeout_ms))
			timeout_ms = 0;
		close(jobs->first->sock);
		blocked_jobs_remove(jobs, jobs->first);
	}
}
