/* SPDX-License-Identifier: MIT */
/* Which of a dead worker's records can be kept, and which of its calls can be handled again. */
#include "recovery.h"

#include <errno.h>
#include <linux/net.h>

#include "protocols/emulated_tcp.h"
#include "switch/notify.h"

int recover_socket_states(struct container *container)
{
	struct socket_state *state = NULL;
	int r = 0;

	/*
	 * Every record is visited even after a failure, since freeing the table follows pointers.
	 */
	while ((state = b4ns_fdtable_next(container->sockets.table, state))) {
		if (state->options.write_only_count)
			state->options.write_only_lost = true;
		state->options.write_only_count = 0;
		state->options.write_only = NULL;
		state->emulated = state->is_emulated ? emulated_tcp_new() : NULL;
		if (state->is_emulated && !state->emulated)
			r = -ENOMEM;
		if (state->program_domain)
			container->sockets.any_domain_changed = true;
	}
	return r;
}

/*
 * The notify descriptor on which the call still waits, or -1. Each filter counts its ids from a
 * random start, so only one knows the id.
 */
static int find_notify(const struct b4ns_context *context, const struct seccomp_notif *request)
{
	if (!request->pid)
		return -1;
	for (size_t i = 0; i < context->notify_count; i++)
		if (notify_is_valid(context->poll_fds[i].fd, request->id))
			return context->poll_fds[i].fd;
	return -1;
}

static enum syscall_kind syscall_of(const struct b4ns_context *context,
				    const struct seccomp_notif *request)
{
	const struct syscall_number *number = syscall_map_find(&context->syscalls, &request->data);

	return number ? number->kind : SYSCALL_UNKNOWN;
}

static bool is_pending(const struct journal_header *journal, __u64 id)
{
	for (size_t i = 0; i < journal->pending_end; i++)
		if (journal->pending[i].pid && journal->pending[i].id == id)
			return true;
	return false;
}

/* The call that the worker was handling when it died. */
static void recover_current(struct b4ns_context *context)
{
	struct journal_header *journal = context->journal->header;
	const struct seccomp_notif request = journal->current;
	int notify = find_notify(context, &request);

	if (notify < 0 || is_pending(journal, request.id))
		return;

	/* A switch that stopped halfway may have left a socket non-blocking, or out of epoll. */
	enum syscall_kind syscall = syscall_of(context, &request);
	bool may_have_switched = syscall == SYSCALL_CONNECT || syscall == SYSCALL_BIND ||
				 syscall == SYSCALL_SOCKETCALL ||
				 journal->replacing_id == request.id;
	/* A call during which two workers have died gets no third. */
	bool failed_before = journal->recovered_id == request.id;

	journal->recovered_id = request.id;
	if (may_have_switched || failed_before || !context_handle(context, notify, &request))
		notify_reply(notify, request.id, -ECONNABORTED);
}

static bool is_send(const struct b4ns_context *context, const struct seccomp_notif *request)
{
	uint32_t number = (uint32_t)request->data.args[0];

	return syscall_of(context, request) == SYSCALL_SOCKETCALL &&
	       (number == SYS_SENDTO || number == SYS_SENDMSG || number == SYS_SENDMMSG);
}

static void recover_pending(struct b4ns_context *context, struct seccomp_notif *entry)
{
	const struct seccomp_notif *request = &context->journal->header->current;
	int notify = find_notify(context, entry);

	pending_make_current(&context->container.pending, entry);
	if (notify < 0)
		return;
	/* A send is not made again, since part of its data may have gone already. */
	if (is_send(context, request) || !context_handle(context, notify, request))
		notify_reply(notify, request->id, -ECONNABORTED);
}

void recover_calls(struct b4ns_context *context)
{
	struct journal_header *journal = context->journal->header;

	/* A server may make no call for days, but its inner listeners must open now. */
	const struct call no_call = call_of_first_process(&context->container);

	if (journal->netns_cookie)
		netns_enter(&no_call);
	recover_current(context);
	/*
	 * A call that becomes pending again takes the first free entry, which is never a later one.
	 */
	for (size_t i = 0; i < journal->pending_end; i++)
		if (journal->pending[i].pid)
			recover_pending(context, &journal->pending[i]);
}
