/* SPDX-License-Identifier: MIT */
/* Recognising a restarted call, by the thread's record of its latest. */
#include "restart.h"

#include <errno.h>
#include <string.h>

#include "base/sock.h"
#include "signals.h"
#include "switch/switch.h"

/* A pending call has no call->thread. */
static struct thread *thread_of(const struct call *call)
{
	return threads_peek(&call->container->sw->threads, (pid_t)call->request.pid);
}

/* The number alone could be another socket's by now. A bind may come through any duplicate. */
static bool repeats(const struct restart_record *last, const struct call *call, uint64_t cookie)
{
	return last->kind == (int)call->syscall && last->cookie == cookie &&
	       (call->syscall == SYSCALL_BIND || last->number == (int)call->args[0]) &&
	       last->address.length == call->address.length &&
	       memcmp(&last->address.storage, &call->address.storage, call->address.length) == 0;
}

bool restart_is_repeat(const struct call *call)
{
	return repeats(&call->thread->restart, call, sock_cookie(call->sock));
}

/* A caller that a signal has just woken drops a reply that the kernel accepted. */
static bool reply_can_be_dropped(const struct call *call)
{
	const struct container *container = call->container;

	/* A killable wait prevents that, but before Linux 6.18 only after an ADDFD. */
	return !(container->flags & B4NS_TRAP_KILLABLE) ||
	       !(container->has_linux_6_18 || call->was_replaced);
}

/*
 * A restart has the first call's registers, and needs a signal. A program's own
 * repeat can look the same, but a program that repeats a connect expects either errno, while
 * libuv and mio take EALREADY from a first connect for a failure.
 */
static bool missed_einprogress(const struct restart_record *last, const struct call *call)
{
	if (last->reply_lost)
		return true;
	return last->reply_in_doubt &&
	       memcmp(&last->registers, &call->request.data, sizeof(last->registers)) == 0 &&
	       signal_may_restart((pid_t)call->request.pid);
}

int restart_adjust_result(const struct call *call, int result)
{
	bool changes_socket = call->syscall == SYSCALL_CONNECT || call->syscall == SYSCALL_BIND ||
			      call->syscall == SYSCALL_LISTEN;
	/* A repeated bind is not made again, and a pending one may yet fail. */
	bool took_effect = result == 0 || result == -EINPROGRESS ||
			   (result == CALL_PENDING && call->syscall != SYSCALL_BIND);
	struct thread *thread = changes_socket && call->sock >= 0 ? thread_of(call) : NULL;

	if (!thread || (!took_effect && result != -EISCONN && result != -EALREADY))
		return result;

	struct restart_record *last = &thread->restart;
	uint64_t cookie = sock_cookie(call->sock);
	if (!repeats(last, call, cookie)) {
		if (!took_effect)
			return result;
		*last = (struct restart_record){ .kind = call->syscall,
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

void restart_note_reply(const struct call *call, int result, bool accepted)
{
	struct thread *thread = thread_of(call);

	if (thread && result == -EINPROGRESS)
		thread->restart.reply_lost = !accepted;
	if (thread && accepted && call->syscall == SYSCALL_SEND)
		thread->partial_send.bytes = 0;
}

void restart_note_bytes_sent(const struct call *call)
{
	struct thread *thread = thread_of(call);

	if (thread) {
		memcpy(thread->partial_send.args, call->args, sizeof(thread->partial_send.args));
		thread->partial_send.bytes = call->bytes_sent;
	}
}

int restart_bytes_sent(const struct call *call)
{
	const struct thread *thread = call->thread;

	if (memcmp(thread->partial_send.args, call->args, sizeof(thread->partial_send.args)) != 0)
		return 0;
	return thread->partial_send.bytes;
}
