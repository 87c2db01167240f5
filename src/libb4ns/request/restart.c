/* SPDX-License-Identifier: MIT */
#include "restart.h"

#include <errno.h>
#include <string.h>

#include "api/context.h"
#include "base/sock.h"
#include "signals.h"
#include "switch/switch.h"

/* A held call has no call->thread. */
static struct thread *thread_of(const struct call *call)
{
	return threads_peek(&call->context->sw->threads, (pid_t)call->request.pid);
}

/* The number alone could be another socket's by now. A bind may come through any duplicate. */
static bool repeats(const struct restart_record *last, const struct call *call, uint64_t cookie)
{
	return last->kind == (int)call->kind && last->cookie == cookie &&
	       (call->kind == SYSCALL_BIND || last->number == (int)call->args[0]) &&
	       last->address.length == call->address.length &&
	       memcmp(&last->address.storage, &call->address.storage, call->address.length) == 0;
}

bool restart_is_repeat(const struct call *call)
{
	return repeats(&call->thread->restart, call, sock_cookie(call->sock));
}

/*
 * A caller that a signal has just woken drops a reply that the kernel accepted. A
 * killable wait prevents that, but on kernels before mid-2025 only after an ADDFD.
 */
static bool reply_can_be_dropped(const struct call *call)
{
	return !(call->context->flags & B4NS_TRAP_KILLABLE) || call->place != PLACE_HOST;
}

/*
 * A restart has the first call's registers, and needs a signal. A program's own
 * repeat can look the same, but it is ready for either errno, and a first call is not.
 */
static bool missed_einprogress(const struct restart_record *last, const struct call *call)
{
	if (last->reply_lost)
		return true;
	return last->reply_in_doubt &&
	       memcmp(&last->registers, &call->request.data, sizeof(last->registers)) == 0 &&
	       signal_may_restart((pid_t)call->request.pid);
}

int restart_settle(const struct call *call, int result)
{
	bool acts = call->kind == SYSCALL_CONNECT || call->kind == SYSCALL_BIND ||
		    call->kind == SYSCALL_LISTEN;
	/* A repeated bind is not made again, and a held one may yet fail. */
	bool took_effect = result == 0 || result == -EINPROGRESS ||
			   (result == CALL_HELD && call->kind != SYSCALL_BIND);
	struct thread *thread = acts && call->sock >= 0 ? thread_of(call) : NULL;

	if (!thread || (!took_effect && result != -EISCONN && result != -EALREADY))
		return result;

	struct restart_record *last = &thread->restart;
	uint64_t cookie = sock_cookie(call->sock);
	if (!repeats(last, call, cookie)) {
		if (!took_effect)
			return result;
		*last = (struct restart_record){ .kind = call->kind,
						 .number = (int)call->args[0],
						 .cookie = cookie,
						 .address = call->address };
	}
	if (result == -EISCONN)
		return 0;
	if (result == -EALREADY && missed_einprogress(last, call))
		result = -EINPROGRESS;
	if (result == -EINPROGRESS) {
		last->reply_in_doubt = reply_can_be_dropped(call);
		last->registers = call->request.data;
	}
	return result;
}

void restart_replied(const struct call *call, int result, bool delivered)
{
	struct thread *thread = thread_of(call);

	if (thread && result == -EINPROGRESS)
		thread->restart.reply_lost = !delivered;
	if (thread && delivered && call->kind == SYSCALL_SEND)
		thread->partial_send.bytes = 0;
}

void restart_note_progress(const struct call *call)
{
	struct thread *thread = thread_of(call);

	if (thread) {
		memcpy(thread->partial_send.args, call->args, sizeof(thread->partial_send.args));
		thread->partial_send.bytes = call->progress;
	}
}

int restart_progress(const struct call *call)
{
	const struct thread *thread = call->thread;

	return memcmp(thread->partial_send.args, call->args, sizeof(thread->partial_send.args))
		       ? 0
		       : thread->partial_send.bytes;
}
