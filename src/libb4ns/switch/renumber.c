/* SPDX-License-Identifier: MIT */
/* Making a call on a socket while it has a given descriptor number. See renumber.h. */
#include "renumber.h"

#include <fcntl.h>

#include "b4ns.h"
#include "base/child.h"
#include "base/cleanup.h"
#include "base/retry.h"

struct job {
	enum {
		JOB_EPOLL_CTL,
		JOB_SETFL,
	} kind;
	int sock;
	int number; /* that sock must have during the call */
	int set, op;
	struct epoll_event event;
	int status_flags;
	int result; /* from a child */
};

/* job->number must name the socket. */
static int make_call(struct job *job)
{
	if (job->kind == JOB_SETFL)
		return or_errno(fcntl(job->number, F_SETFL, job->status_flags));
	return or_errno(epoll_ctl(job->set, job->op, job->number, &job->event));
}

/*
 * Moves aside whatever has the number, makes the call, and moves it back. Nothing else may use
 * this descriptor table meanwhile.
 */
static int borrow_number(struct job *job)
{
	int fd_flags = retry_on_enomem(fcntl(job->number, F_GETFD));
	cleanup_close int saved = -1;

	if (fd_flags >= 0) {
		saved = fcntl(job->number, F_DUPFD_CLOEXEC, 0);
		if (saved < 0)
			return -errno;
	}
	if (dup3(job->sock, job->number, O_CLOEXEC) < 0)
		return -errno;
	/* What was moved aside may be the epoll set itself. */
	if (job->set == job->number)
		job->set = saved;

	int r = make_call(job);

	if (saved < 0)
		close(job->number);
	else
		retry_on_enomem(dup3(saved, job->number, fd_flags & FD_CLOEXEC ? O_CLOEXEC : 0));
	return r;
}

static int child_main(void *data)
{
	struct job *job = data;

	job->result = borrow_number(job);
	return 0;
}

/* For a process with other threads, which may be using the number. */
static int borrow_number_in_child(struct job *job)
{
	job->result = -EIO; /* in case the child is killed */

	int r = child_run_in_our_memory(child_main, job);

	return r < 0 ? r : job->result;
}

static int run(struct job *job, unsigned switch_flags)
{
	if (job->sock == job->number)
		return make_call(job);
	if (switch_flags & B4NS_SINGLE_THREADED)
		return borrow_number(job);

	/* If the number is free, F_DUPFD takes it atomically. */
	cleanup_close int copy = fcntl(job->sock, F_DUPFD_CLOEXEC, job->number);
	if (copy == job->number)
		return make_call(job);
	return borrow_number_in_child(job);
}

int epoll_ctl_as(int number, unsigned switch_flags, int set, int op, int sock,
		 struct epoll_event event)
{
	struct job job = {
		.kind = JOB_EPOLL_CTL,
		.sock = sock,
		.number = number,
		.set = set,
		.op = op,
		.event = event,
	};

	return run(&job, switch_flags);
}

int set_status_flags_as(int number, unsigned switch_flags, int sock, int flags)
{
	struct job job = {
		.kind = JOB_SETFL, .sock = sock, .number = number, .status_flags = flags
	};

	return run(&job, switch_flags);
}
