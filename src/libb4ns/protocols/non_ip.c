/* SPDX-License-Identifier: MIT */
/* connect, bind and listen on a socket that is not IP, with their native blocking. */
#include "non_ip.h"

#include <fcntl.h>
#include <sys/ioctl.h>

#include "base/cleanup.h"
#include "connect_wait.h"
#include "request/as_caller.h"
#include "request/race.h"
#include "request/restart.h"
#include "unix_filter.h"

static int connect_task(const int *fds, void *address, size_t length)
{
	return or_errno(connect(fds[0], address, length));
}

/*
 * A signal can end the caller's wait at any moment, and it would then see O_NONBLOCK. So the flag
 * is set here, around connect alone, and not for the whole round trip to the helper.
 */
static int connect_without_blocking_task(const int *fds, void *address, size_t length)
{
	int flags = fcntl(fds[0], F_GETFL);

	if (flags < 0)
		return -errno;
	if (flags & O_NONBLOCK)
		return connect_task(fds, address, length);
	if (ioctl(fds[0], FIONBIO, &(int){ 1 }) < 0)
		return -errno;

	int r = connect_task(fds, address, length);
	ioctl(fds[0], FIONBIO, &(int){ 0 });
	return r;
}

/* Sets *blocking to whether the program expects to wait. */
static int try_connect(const struct call *call, bool *blocking)
{
	const struct nshelper_job job = {
		.task = call_connect_can_block(call) ? connect_without_blocking_task : connect_task,
	};
	int r;

	if (unix_filter_applies(call)) {
		*blocking = call_clear_blocking(call);
		r = unix_filter_connect(call);
	} else {
		*blocking = call_connect_can_block(call) && sock_blocks(call->sock);
		r = as_caller_run_on_address(call, job);
	}
	/* The helper has not done this if it waits for a file system, or has been killed. */
	call_restore_blocking(call, *blocking);
	return r;
}

/* No event tells that a Unix listener's backlog has room again, so this is polled. */
static int resume_after_full_backlog(struct call *call)
{
	bool blocking;
	int r = try_connect(call, &blocking);

	return r == -EAGAIN || r == NSHELPER_BLOCKED ? CALL_PENDING : r;
}

static int resume_blocked_connect(struct call *call)
{
	bool blocking;
	int r = try_connect(call, &blocking);

	/* A helper that started late has set O_NONBLOCK only since the first attempt. */
	if (call->was_blocking && !blocking) {
		blocking = true;
		call_restore_blocking(call, blocking);
	}
	if (r == NSHELPER_BLOCKED)
		return CALL_PENDING;
	/* The wait for a full backlog is of another kind, which signals and timeouts end. */
	if (r == -EAGAIN && blocking) {
		call->resumed_cookie = sock_cookie(call->sock);
		return CALL_AGAIN;
	}
	return r;
}

int non_ip_connect(struct call *call)
{
	bool blocking;

	if (call_may_continue(call))
		return CALL_CONTINUE;

	int r = try_connect(call, &blocking);
	if (r == NSHELPER_BLOCKED) {
		call->was_blocking = blocking;
		return as_caller_wait(call, resume_blocked_connect);
	}
	if (!blocking)
		return r;
	if (r == -EAGAIN && call->domain == AF_UNIX)
		return call_wait(call, (struct wait_spec){ .resume = resume_after_full_backlog,
							   .timeout_result = -EAGAIN });
	return connect_wait_if_in_progress(call, r);
}

static int resume_blocked_bind(struct call *call)
{
	int r = as_caller_bind(call, call->sock);

	return r == NSHELPER_BLOCKED ? CALL_PENDING : r;
}

int non_ip_bind(struct call *call)
{
	if (call_may_continue(call))
		return CALL_CONTINUE;
	if (restart_is_repeat(call))
		return 0;

	int r = as_caller_bind(call, call->sock);
	return r == NSHELPER_BLOCKED ? as_caller_wait(call, resume_blocked_bind) : r;
}

static int listen_task(const int *fds, void *backlog, size_t length)
{
	(void)length;
	return or_errno(listen(fds[0], *(int *)backlog));
}

/* A Unix socket's clients see the credentials of whoever called listen, in SO_PEERCRED. */
int non_ip_listen(struct call *call, int backlog)
{
	if (call_may_continue(call))
		return CALL_CONTINUE;
	return as_caller_run(call, (struct nshelper_job){ .task = listen_task,
							  .data = &backlog,
							  .length = sizeof(backlog) });
}

int non_ip_setsockopt(struct call *call, struct option_call *option)
{
	return set_option(call, option, RECORD_NEVER);
}
