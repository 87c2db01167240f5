/* SPDX-License-Identifier: MIT */
/* listen and accept. */
#include "handlers.h"
#include "publish/published.h"
#include "socket_ops.h"

int handle_listen(struct call *call)
{
	int r = call_take_socket(call);

	if (r < 0)
		return r;
	return socket_ops[call->kind].listen(call, (int)call->args[1]);
}

/* On any socket it is harmless, so the kernel may run it. Only a published one needs more. */
int handle_accept(struct call *call)
{
	if (!fdtable_count(call->container->published->bindings.table))
		return CALL_CONTINUE;

	int r = call_take_socket(call);

	if (r < 0 || !socket_ops[call->kind].accept)
		return call_continue_unless_shortage(r);
	return socket_ops[call->kind].accept(call);
}
