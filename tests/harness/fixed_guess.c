/* SPDX-License-Identifier: MIT */
/* Linked into a copy of libb4ns, in which every TCP socket is an early one, or none is. */
#include "request/call.h"
#include "switch/switch.h"

bool __wrap_guess_is_outside(struct call *call);

bool __wrap_guess_is_outside(struct call *call)
{
	/* A real guess comes after a connect, which has found the container's namespace. */
	return IS_OUTSIDE && netns_enter(call) == 0 &&
	       threads_get(&call->container->sw->threads, (pid_t)call->request.pid,
			   &call->thread) == 0;
}
