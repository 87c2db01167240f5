/* SPDX-License-Identifier: MIT */
/* From a notification to its handler, and on to the reply. */
#include "base/cleanup.h"
#include "compat/socketcall.h"
#include "context.h"
#include "handlers/handlers.h"
#include "protocols/early.h"
#include "switch/notify.h"

static int pass_through(struct call *call)
{
	(void)call;
	return CALL_CONTINUE;
}

static call_handler *const handlers[] = {
	[SYSCALL_CONNECT] = handle_connect,
	[SYSCALL_BIND] = handle_bind,
	[SYSCALL_LISTEN] = handle_listen,
	[SYSCALL_ACCEPT] = handle_accept,
	[SYSCALL_ACCEPT4] = handle_accept,
	[SYSCALL_SETSOCKOPT] = handle_setsockopt,
	[SYSCALL_GETSOCKOPT] = handle_getsockopt,
	[SYSCALL_GETSOCKNAME] = handle_getsockname,
	[SYSCALL_GETPEERNAME] = handle_getpeername,
	[SYSCALL_SOCKET] = handle_socket,
	[SYSCALL_DUP2] = handle_dup,
	[SYSCALL_DUP3] = handle_dup,
	[SYSCALL_EPOLL_CREATE] = handle_epoll_create,
	[SYSCALL_EPOLL_CREATE1] = handle_epoll_create,
	[SYSCALL_CLONE_FILES] = handle_clone_files,
	[SYSCALL_LANDLOCK_CREATE_RULESET] = handle_landlock_create_ruleset,
	[SYSCALL_SOCKETCALL] = handle_socketcall,
	[SYSCALL_PASS_THROUGH] = pass_through,
};

bool context_handle(struct b4ns_context *context, int notify_fd,
		    const struct seccomp_notif *request)
{
	const struct syscall_number *number = syscall_map_find(&context->syscalls, &request->data);

	if (!number)
		return false;

	struct call call = {
		.container = &context->container,
		.notify = notify_fd,
		.request = *request,
		.syscall = number->kind,
		.handler = handlers[number->kind],
		.sock = -1,
	};
	/* A 32-bit caller's registers may have garbage in their upper halves. */
	for (size_t i = 0; i < ARRAY_SIZE(call.args); i++)
		call.args[i] =
			number->compat ? (uint32_t)request->data.args[i] : request->data.args[i];
	/* A container in the host's network namespace has nothing to gain, and nothing to hide. */
	if (context->container.netns.is_hosts)
		call.handler = pass_through;
	call_reply(&call, call.handler(&call));
	if (call.syscall == SYSCALL_CONNECT)
		early_socket_make_spare(call.container);
	return true;
}

int b4ns_context_handle(struct b4ns_context *context, int notify_fd,
			const struct seccomp_notif *request)
{
	/* It stays open as long as the context, so its number keeps its meaning. */
	if (notify_fd < 0 || (notify_fd != context->checked_notify && notify_check(notify_fd) < 0))
		return -EBADF;
	context->checked_notify = notify_fd;
	return context_handle(context, notify_fd, request);
}
