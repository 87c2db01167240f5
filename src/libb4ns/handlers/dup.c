/* SPDX-License-Identifier: MIT */
/*
 * dup2 and dup3 onto a socket's number.
 *
 * ADDFD replaces whatever has the number when the caller wakes, and cannot compare first. So a
 * switch would undo a dup2 that another thread makes at that moment, as Java does to close a
 * socket that is in use. We make such a call ourselves, which puts it before or after any switch.
 * One that was continued could still run in the middle of the next.
 */
#include "api/context.h"
#include "base/cleanup.h"
#include "switch/notify.h"
#include "switch/switch.h"

/* By fdinfo, since closing a copy of some other file can flush it, and that can wait. */
static bool is_socket(const struct call *call, int number)
{
	cleanup_close int file = proc_open((pid_t)call->request.pid, O_RDONLY, "fdinfo/%d", number);
	struct fdinfo info;

	return file >= 0 && fdinfo_read(file, &info) == 0 &&
	       info.mount == call->context->sw->socket_info.mount;
}

/* The call is harmless, so the kernel runs any that we cannot, and gives every error. */
int handle_dup(struct call *call)
{
	int from = (int)call->args[0], to = (int)call->args[1];
	int flags = call->kind == SYSCALL_DUP3 ? (int)call->args[2] : 0;

	if (from == to || (flags & ~O_CLOEXEC) || !is_socket(call, to))
		return CALL_CONTINUE;

	cleanup_close int file =
		b4ns_switch_take(call->context->sw, call->notify, &call->request, from);
	if (file < 0 || notify_set_fd(call->notify, call->request.id, file, to, flags) < 0)
		return CALL_CONTINUE;
	return to;
}
