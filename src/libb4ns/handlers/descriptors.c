/* SPDX-License-Identifier: MIT */
/* Calls that change a descriptor table in a way that a switch must know of. */
#include <sys/epoll.h>

#include "base/cleanup.h"
#include "handlers.h"
#include "request/file_kind.h"
#include "switch/notify.h"
#include "switch/switch.h"

/*
 * dup2 and dup3 onto a socket's number.
 *
 * ADDFD replaces whatever has the number when the caller wakes, and cannot compare first. So a
 * switch would undo a dup2 that another thread makes at that moment, as Java does to close a
 * socket that is in use. We make such a call ourselves, which puts it before or after any switch.
 * One that was continued could still run in the middle of the next switch.
 *
 * The call is harmless, so the kernel runs any that we cannot, and gives every error.
 */
int handle_dup(struct call *call)
{
	int from = (int)call->args[0], to = (int)call->args[1];
	int flags = call->syscall == SYSCALL_DUP3 ? (int)call->args[2] : 0;

	if (from == to || (flags & ~O_CLOEXEC) || file_is_socket(call, to) <= 0 ||
	    file_close_may_block(call, from))
		return CALL_CONTINUE;

	cleanup_close int file =
		b4ns_switch_take(call->container->sw, call->notify, &call->request, from);
	if (file < 0 || notify_set_fd(call->notify, call->request.id, file, to, flags) < 0)
		return CALL_CONTINUE;
	return to;
}

/* A switch moves a socket's epoll registrations, so it must know a process's epoll sets. */
int handle_epoll_create(struct call *call)
{
	int flags = 0;

	if (call->syscall == SYSCALL_EPOLL_CREATE1)
		flags = (int)call->args[0];
	else if ((int)call->args[0] <= 0) /* epoll_create's size */
		return -EINVAL;
	if (flags & ~EPOLL_CLOEXEC)
		return -EINVAL;
	b4ns_switch_epoll_create(call->container->sw, call->notify, &call->request, flags);
	return CALL_ANSWERED;
}

/* From now on, a process with one thread need not be alone with its table: see request/race.c. */
int handle_clone_files(struct call *call)
{
	call->container->journal->shares_file_tables = true;
	return CALL_CONTINUE;
}
