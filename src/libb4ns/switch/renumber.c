/* SPDX-License-Identifier: MIT */
#include "renumber.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/retry.h"

struct job {
	int number, sock;
	int set; /* -1 for F_SETFL */
	int argument;
	struct epoll_event event;
	int result;
};

static int perform(struct job *job, int set)
{
	return or_errno(set < 0 ? fcntl(job->number, F_SETFL, job->argument)
				: epoll_ctl(set, job->argument, job->number, &job->event));
}

/* Borrows a number that is in use, so nothing else may be running on this descriptor table. */
static int displace(void *data)
{
	struct job *job = data;
	int fd_flags = retry_on_enomem(fcntl(job->number, F_GETFD));
	cleanup_close int saved = fd_flags < 0 ? -1 : fcntl(job->number, F_DUPFD_CLOEXEC, 0);

	if ((fd_flags >= 0 && saved < 0) || dup3(job->sock, job->number, O_CLOEXEC) < 0) {
		job->result = -errno;
		return 0;
	}
	job->result = perform(job, job->set == job->number ? saved : job->set);
	if (saved < 0)
		close(job->number);
	else
		retry_on_enomem(dup3(saved, job->number, fd_flags & FD_CLOEXEC ? O_CLOEXEC : 0));
	return 0;
}

/* A child with our memory and its own copy of the table, which runs while we are suspended. */
static int displace_in_child(struct job *job)
{
	_Alignas(16) char stack[32 * 1024];
	sigset_t all, before;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	job->result = -EIO;

	int child = or_errno(clone(displace, stack + sizeof(stack), CLONE_VM | CLONE_VFORK, job));
	if (child > 0)
		waitpid(child, NULL, __WALL);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return child < 0 ? child : job->result;
}

static int run(struct job job, bool alone)
{
	if (job.sock == job.number)
		return perform(&job, job.set);
	if (alone) {
		displace(&job);
		return job.result;
	}

	cleanup_close int copy = fcntl(job.sock, F_DUPFD_CLOEXEC, job.number);
	return copy == job.number ? perform(&job, job.set) : displace_in_child(&job);
}

int epoll_ctl_as(int number, bool alone, int set, int op, int sock, struct epoll_event event)
{
	return run((struct job){ number, sock, set, op, event }, alone);
}

int set_status_flags_as(int number, bool alone, int sock, int flags)
{
	return run((struct job){ number, sock, -1, flags }, alone);
}
