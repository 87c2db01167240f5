/* SPDX-License-Identifier: MIT */
/* The way of a call: find its handler, copy its arguments, take its socket, reply. */
#include "call.h"

#include <sys/epoll.h>

#include "api/context.h"
#include "base/cleanup.h"
#include "base/error.h"
#include "base/retry.h"
#include "base/sock.h"
#include "restart.h"
#include "switch/notify.h"
#include "switch/switch.h"

#ifndef IPPROTO_MPTCP
#define IPPROTO_MPTCP 262
#endif

int call_read(const struct call *call, uint64_t address, void *buffer, size_t length)
{
	return b4ns_switch_read(call->context->sw, &call->request, address, buffer, length);
}

int call_write(const struct call *call, uint64_t address, const void *buffer, size_t length)
{
	/* A call that a signal has ended no longer owns its buffers. */
	if (!notify_is_valid(call->notify, call->request.id))
		return -ENOENT;
	return switch_write(call->context->sw, &call->request, address, buffer, length);
}

int call_take(struct call *call)
{
	close_fd(&call->sock);
	call->sock = switch_take(call->context->sw, call->notify, &call->request,
				 (int)call->args[0], &call->thread);
	if (call->sock < 0)
		return call->sock;
	call->type = sock_get(call->sock, SOL_SOCKET, SO_TYPE);
	if (call->type < 0)
		return call->type;

	struct raw_address name = { .length = sizeof(name.storage) };
	call->domain = retry_on_enomem(getsockname(call->sock, &name.any, &name.length)) == 0
			       ? name.any.sa_family
			       : sock_get(call->sock, SOL_SOCKET, SO_DOMAIN);
	if (call->domain < 0)
		return call->domain;
	call->inet = call->domain == AF_INET || call->domain == AF_INET6;
	if (call->inet && !address_from_raw(&call->local, &name, call->domain))
		return -EPERM;
	call->tcp = call->udp = false;
	call->place = PLACE_OTHER;
	call->shown = call->domain;

	const struct socket_state *state = call->context->disguises ? call_state(call) : NULL;
	if (state && state->shown)
		call->shown = state->shown;
	if (call_has_stand_in(call))
		call->place = PLACE_HOST;
	if (!call->inet)
		return 0;

	int protocol = sock_get(call->sock, SOL_SOCKET, SO_PROTOCOL);
	call->tcp =
		call->type == SOCK_STREAM && (protocol == IPPROTO_TCP || protocol == IPPROTO_MPTCP);
	call->udp = call->context->has_udp && call->type == SOCK_DGRAM && protocol == IPPROTO_UDP;
	return netns_locate(call);
}

int call_pass_on(int taken)
{
	return error_is_shortage(taken) ? taken : CALL_CONTINUE;
}

int call_load(struct call *call)
{
	uint32_t length = (uint32_t)call->args[2];
	int copied = -EINVAL;

	if (length <= sizeof(call->address.storage)) {
		call->address.length = length;
		copied = call_read(call, call->args[1], &call->address.storage, length);
	}

	/* The kernel's order of complaints: connect looks at the address before the file's type. */
	int taken = call_take(call);
	if (copied < 0 && (taken == 0 || (taken == -ENOTSOCK && call->kind == SYSCALL_CONNECT)))
		taken = copied;
	if (taken == -EPERM)
		context_log(call->context, LOG_WARNING,
			    "cannot inspect thread %u, so its socket calls fail (it may run a file "
			    "that it cannot read, or need b4ns-memopen)",
			    call->request.pid);
	/*
	 * A resolver's first step is a netlink bind, and by then the runtime must have
	 * been told.
	 */
	if (taken == 0 && call->domain == AF_NETLINK && call->context->network.found)
		netns_enter(call);
	return taken;
}

int call_track(const struct call *call, int sock, struct socket_state **state)
{
	void *found = NULL;
	int r = b4ns_fdtable_track(call->context->sockets, sock, &found);

	*state = found;
	return r == -ENOBUFS ? context_at_limit(call->context, SOCKETS_MAX, "recorded sockets") : r;
}

struct socket_state *call_state(const struct call *call)
{
	return b4ns_fdtable_find(call->context->sockets, call->sock);
}

static int handle_epoll_create(struct call *call)
{
	bool old_form = call->kind == SYSCALL_EPOLL_CREATE;
	int argument = (int)call->args[0];

	if (old_form ? argument <= 0 : (argument & ~EPOLL_CLOEXEC) != 0)
		return -EINVAL;
	b4ns_switch_epoll_create(call->context->sw, call->notify, &call->request,
				 old_form ? 0 : argument);
	return CALL_ANSWERED;
}

static int handle_share_table(struct call *call)
{
	call->context->journal->ledger->tables_shared = true;
	return CALL_CONTINUE;
}

static int handle_harmless(struct call *call)
{
	(void)call;
	return CALL_CONTINUE;
}

int call_dispatch(struct call *call)
{
	static call_handler *const handlers[] = {
		[SYSCALL_CONNECT] = handle_connect,
		[SYSCALL_BIND] = handle_bind,
		[SYSCALL_LISTEN] = handle_listen,
		[SYSCALL_SETSOCKOPT] = handle_setsockopt,
		[SYSCALL_GETSOCKNAME] = handle_name,
		[SYSCALL_GETPEERNAME] = handle_name,
		[SYSCALL_EPOLL_CREATE] = handle_epoll_create,
		[SYSCALL_EPOLL_CREATE1] = handle_epoll_create,
		[SYSCALL_CLONE_FILES] = handle_share_table,
		[SYSCALL_SOCKETCALL] = handle_socketcall,
		[SYSCALL_SEND] = handle_send,
		[SYSCALL_PASS_THROUGH] = handle_harmless,
		[SYSCALL_ACCEPT] = handle_accept,
		[SYSCALL_ACCEPT4] = handle_accept,
		[SYSCALL_GETSOCKOPT] = handle_getsockopt,
		[SYSCALL_SOCKET] = handle_socket,
		[SYSCALL_DUP2] = handle_dup,
		[SYSCALL_DUP3] = handle_dup,
		[SYSCALL_LANDLOCK_CREATE_RULESET] = handle_landlock_create_ruleset,
	};

	return handlers[call->kind](call);
}

void call_finish(struct call *call, int result)
{
	int r = 0;

	if (result != CALL_CONTINUE)
		result = restart_settle(call, result);
	/* Before the reply, or the program's next close would not be the socket's last. */
	close_fd(&call->sock);
	if (result == CALL_CONTINUE)
		r = notify_continue(call->notify, call->request.id);
	else if (result != CALL_HELD && result != CALL_ANSWERED)
		r = notify_reply(call->notify, call->request.id, result);
	else
		return;
	restart_replied(call, result, r == 0);
}

int b4ns_context_handle(struct b4ns_context *context, int notify_fd,
			const struct seccomp_notif *request)
{
	const struct syscall_number *number = syscall_map_find(&context->syscalls, &request->data);

	if (!number)
		return 0;

	struct call call = { context, notify_fd, *request, number->kind, .sock = -1 };
	for (size_t i = 0; i < ARRAY_SIZE(call.args); i++)
		call.args[i] =
			number->compat ? (uint32_t)request->data.args[i] : request->data.args[i];
	/* A container in the host's network namespace has nothing to gain, and nothing to hide. */
	call_finish(&call, context->netns.is_hosts ? CALL_CONTINUE : call_dispatch(&call));
	return 1;
}
