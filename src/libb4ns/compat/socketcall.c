/* SPDX-License-Identifier: MIT */
/*
 * socketcall, through which i386 programs make every socket call. Only the
 * kind of call is in a register; its arguments are in memory, out of the
 * filter's sight and open to change until the kernel reads them.
 */
#include <errno.h>
#include <linux/net.h>

#include "api/context.h"

int handle_socketcall(struct call *call)
{
	static const struct {
		enum syscall_kind kind;
		unsigned char count;
		unsigned char trap; /* or 0: it is ours only with one of these B4NS_TRAP_ bits */
	} calls[SYS_SENDMMSG + 1] = {
		[SYS_BIND] = { SYSCALL_BIND, 3 },
		[SYS_CONNECT] = { SYSCALL_CONNECT, 3 },
		[SYS_LISTEN] = { SYSCALL_LISTEN, 2 },
		[SYS_GETSOCKNAME] = { SYSCALL_GETSOCKNAME, 3 },
		[SYS_GETPEERNAME] = { SYSCALL_GETPEERNAME, 3 },
		[SYS_SETSOCKOPT] = { SYSCALL_SETSOCKOPT, 5 },
		[SYS_GETSOCKOPT] = { SYSCALL_GETSOCKOPT, 5, B4NS_TRAP_UNIX },
		[SYS_ACCEPT] = { SYSCALL_ACCEPT, 3, B4NS_TRAP_UNIX },
		[SYS_ACCEPT4] = { SYSCALL_ACCEPT4, 4, B4NS_TRAP_UNIX },
		[SYS_SOCKET] = { SYSCALL_SOCKET, 3, B4NS_TRAP_UDP | B4NS_TRAP_SOCKET },
		/* These can carry MSG_FASTOPEN and an address. SYS_SEND has no address. */
		[SYS_SENDTO] = { SYSCALL_SEND, 6 },
		[SYS_SENDMSG] = { SYSCALL_SEND, 3 },
		[SYS_SENDMMSG] = { SYSCALL_SEND, 4 },
	};
	uint32_t which = (uint32_t)call->args[0], args[6] = { 0 };

	if (which > SYS_SENDMMSG)
		return -EINVAL;
	if (calls[which].count == 0 ||
	    (calls[which].trap && !(calls[which].trap & call->context->flags)))
		return CALL_CONTINUE;

	int r = call_read(call, call->args[1], args, calls[which].count * sizeof(args[0]));
	if (r < 0)
		return r;
	for (size_t i = 0; i < 6; i++)
		call->args[i] = args[i];
	call->socketcall = (int)which;
	call->kind = calls[which].kind;
	return call_dispatch(call);
}
