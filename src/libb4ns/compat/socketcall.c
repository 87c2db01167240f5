/* SPDX-License-Identifier: MIT */
/* The table of socket calls that come through socketcall. */
#include "socketcall.h"

#include <errno.h>
#include <linux/net.h>

#include "base/cleanup.h"
#include "handlers/handlers.h"
#include "send.h"

/* The calls that are not listed are harmless. */
static const struct socket_call {
	enum syscall_kind syscall;
	call_handler *handler;
	size_t argument_count;
	unsigned traps; /* 0, or it is ours only if the filter has one of these B4NS_TRAP_ bits */
} socket_calls[SYS_SENDMMSG + 1] = {
	[SYS_BIND] = { SYSCALL_BIND, handle_bind, 3 },
	[SYS_CONNECT] = { SYSCALL_CONNECT, handle_connect, 3 },
	[SYS_LISTEN] = { SYSCALL_LISTEN, handle_listen, 2 },
	[SYS_GETSOCKNAME] = { SYSCALL_GETSOCKNAME, handle_getsockname, 3 },
	[SYS_GETPEERNAME] = { SYSCALL_GETPEERNAME, handle_getpeername, 3 },
	[SYS_SETSOCKOPT] = { SYSCALL_SETSOCKOPT, handle_setsockopt, 5 },
	[SYS_GETSOCKOPT] = { SYSCALL_GETSOCKOPT, handle_getsockopt, 5, B4NS_TRAP_UNIX },
	[SYS_ACCEPT] = { SYSCALL_ACCEPT, handle_accept, 3, B4NS_TRAP_UNIX | B4NS_TRAP_ACCEPT },
	[SYS_ACCEPT4] = { SYSCALL_ACCEPT4, handle_accept, 4, B4NS_TRAP_UNIX | B4NS_TRAP_ACCEPT },
	[SYS_SOCKET] = { SYSCALL_SOCKET, handle_socket, 3, B4NS_TRAP_UDP | B4NS_TRAP_SOCKET },
	/* These can carry MSG_FASTOPEN and an address. SYS_SEND has no address. */
	[SYS_SENDTO] = { SYSCALL_SEND, handle_send, 6 },
	[SYS_SENDMSG] = { SYSCALL_SEND, handle_send, 3 },
	[SYS_SENDMMSG] = { SYSCALL_SEND, handle_send, 4 },
};

int handle_socketcall(struct call *call)
{
	uint32_t number = (uint32_t)call->args[0];
	uint32_t args[ARRAY_SIZE(call->args)] = { 0 };

	if (number >= ARRAY_SIZE(socket_calls))
		return -EINVAL;

	const struct socket_call *entry = &socket_calls[number];
	if (!entry->handler || (entry->traps && !(entry->traps & call->container->flags)))
		return CALL_CONTINUE;

	int r = call_read(call, call->args[1], args, entry->argument_count * sizeof(args[0]));
	if (r < 0)
		return r;
	for (size_t i = 0; i < ARRAY_SIZE(args); i++)
		call->args[i] = args[i];
	call->socketcall = (int)number;
	call->syscall = entry->syscall;
	call->handler = entry->handler;
	return call->handler(call);
}
