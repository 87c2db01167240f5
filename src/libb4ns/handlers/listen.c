/* SPDX-License-Identifier: MIT */
/* listen and accept. */
#include "handlers.h"
#include "socket_ops.h"

int handle_listen(struct call *call)
{
	int r = call_take_socket(call);

	if (r < 0)
		return r;
	return socket_ops[call->kind].listen(call, (int)call->args[1]);
}

/* It is trapped only for emulated TCP. On any socket it is harmless, so the kernel may run it. */
int handle_accept(struct call *call)
{
	int r = call_take_socket(call);

	if (r < 0 || !socket_ops[call->kind].accept)
		return call_continue_unless_shortage(r);
	return socket_ops[call->kind].accept(call);
}
