/* SPDX-License-Identifier: MIT */
#include "restart.h"

#include <errno.h>
#include <string.h>

#include "context.h"
#include "sock.h"
#include "switch.h"

/* A held call has no call->thread. */
static struct thread *thread_of(const struct call *call)
{
	return threads_peek(&call->context->sw->threads, (pid_t)call->request.pid);
}

/*
 * A repeated bind is not made at all, so it needs the socket's identity. A
 * repeated connect is, and the kernel's EISCONN already says that the socket is
 * no new one: there the number will do, which spares the usual call a question.
 */
static uint64_t socket_of(const struct call *call)
{
	return call->kind == SYSCALL_BIND ? sock_cookie(call->sock) : (uint32_t)call->args[0];
}

static bool repeats(const struct last_call *last, const struct call *call, uint64_t socket)
{
	return last->kind == (int)call->kind && last->socket == socket &&
	       last->address.length == call->address.length &&
	       memcmp(&last->address.storage, &call->address.storage, call->address.length) == 0;
}

bool restart_is_repeat(const struct call *call)
{
	return repeats(&call->thread->last, call, socket_of(call));
}

int restart_settle(const struct call *call, int result)
{
	bool acts = call->kind == SYSCALL_CONNECT || call->kind == SYSCALL_BIND ||
		    call->kind == SYSCALL_LISTEN;
	struct thread *thread = acts && call->sock >= 0 ? thread_of(call) : NULL;

	if (!thread)
		return result;

	struct last_call *last = &thread->last;
	uint64_t socket = socket_of(call);
	if (repeats(last, call, socket)) {
		if (result == -EISCONN)
			result = 0;
		else if (result == -EALREADY && last->reply_lost)
			result = -EINPROGRESS;
		last->reply_lost = false;
	} else if (result == 0 || result == -EINPROGRESS || result == CALL_HELD) {
		*last = (struct last_call){ call->kind, socket, call->address };
	}
	return result;
}

void restart_replied(const struct call *call, int result, bool delivered)
{
	struct thread *thread = thread_of(call);

	if (thread && !delivered && result == -EINPROGRESS)
		thread->last.reply_lost = true;
	if (thread && delivered && call->kind == SYSCALL_SEND)
		thread->unreported.bytes = 0;
}

void restart_note_progress(const struct call *call)
{
	struct thread *thread = thread_of(call);

	if (thread) {
		memcpy(thread->unreported.args, call->args, sizeof(thread->unreported.args));
		thread->unreported.bytes = call->progress;
	}
}

int restart_progress(const struct call *call)
{
	const struct thread *thread = call->thread;

	return memcmp(thread->unreported.args, call->args, sizeof(thread->unreported.args))
		       ? 0
		       : thread->unreported.bytes;
}
