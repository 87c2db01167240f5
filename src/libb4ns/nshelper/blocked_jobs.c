/* SPDX-License-Identifier: MIT */
#include "blocked_jobs.h"

#include <poll.h>
#include <signal.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "switch/notify.h"

/* How long a signal's handler may run before it restarts the call. */
#define RESTART_PATIENCE (500 * NSEC_PER_MSEC)
#define EXIT_PATIENCE_MS 100
#define KILLED 0 /* as a digest: no call finds the job again */

int blocked_jobs_add(struct blocked_jobs *stalled, struct blocked_job job)
{
	struct blocked_job *added = malloc(sizeof(*added));

	if (!added)
		return -ENOMEM;
	*added = job;
	added->asked_at = now_ns();
	added->next = stalled->first;
	stalled->first = added;
	stalled->count++;
	return 0;
}

struct blocked_job *blocked_jobs_find(struct blocked_jobs *stalled, uint64_t digest, int notify,
				      __u64 id)
{
	for (struct blocked_job *job = stalled->first; job; job = job->next) {
		if (job->digest == KILLED || job->digest != digest)
			continue;
		job->notify = notify;
		job->id = id;
		job->asked_at = now_ns();
		return job;
	}
	return NULL;
}

void blocked_jobs_remove(struct blocked_jobs *stalled, struct blocked_job *job)
{
	struct blocked_job **link = &stalled->first;

	while (*link != job)
		link = &(*link)->next;
	*link = job->next;
	stalled->count--;
	free(job);
}

static void kill_nshelper(struct blocked_job *job)
{
	kill(job->pid, SIGKILL);
	job->digest = KILLED;
}

/* Once a FUSE server has read a request, not even SIGKILL ends the wait for its reply. */
static bool reap(const struct blocked_job *job, int timeout)
{
	if (poll(&(struct pollfd){ job->sock }, 1, timeout) <= 0)
		return false;
	TEMP_FAILURE_RETRY(waitpid(job->pid, NULL, __WALL));
	return true;
}

void blocked_jobs_sweep(struct blocked_jobs *stalled)
{
	for (struct blocked_job *job = stalled->first, *next; job; job = next) {
		next = job->next;
		if (job->digest != KILLED) {
			if (now_ns() - job->asked_at > RESTART_PATIENCE &&
			    !notify_is_valid(job->notify, job->id))
				kill_nshelper(job);
		} else if (reap(job, 0)) {
			close(job->sock);
			blocked_jobs_remove(stalled, job);
		}
	}
}

void blocked_jobs_free(struct blocked_jobs *stalled)
{
	int timeout = EXIT_PATIENCE_MS;

	for (struct blocked_job *job = stalled->first; job; job = job->next)
		kill_nshelper(job);
	while (stalled->first) {
		if (!reap(stalled->first, timeout))
			timeout = 0;
		close(stalled->first->sock);
		blocked_jobs_remove(stalled, stalled->first);
	}
}
