/* SPDX-License-Identifier: MIT */
#include "journal.h"

#include <fcntl.h>
#include <linux/net.h>
#include <sys/mman.h>

#include "api/context.h"
#include "base/cleanup.h"
#include "base/procfs.h"
#include "switch/notify.h"

int b4ns_journal_new(struct b4ns_journal **journal, pid_t pid)
{
	struct b4ns_journal *j = malloc(sizeof(*j));

	if (!j)
		return -ENOMEM;
	*j = (struct b4ns_journal){ pid, proc_open(pid, O_RDONLY, "net/dev") };

	int r = j->mark == -ENOENT || j->mark == -ENXIO ? -ESRCH : j->mark;
	if (r >= 0 && !(j->ledger = map_shared(sizeof(*j->ledger))))
		r = -ENOMEM;
	if (r >= 0)
		r = fdtable_store_open(&j->sockets, sizeof(struct socket_state), SOCKETS_MAX);
	if (r >= 0)
		r = fdtable_store_open(&j->bindings, sizeof(struct binding), BINDINGS_MAX);
	if (r < 0) {
		b4ns_journal_free(j);
		return r;
	}
	*journal = j;
	return 0;
}

void b4ns_journal_free(struct b4ns_journal *journal)
{
	if (!journal)
		return;
	fdtable_store_close(&journal->sockets);
	fdtable_store_close(&journal->bindings);
	if (journal->ledger)
		munmap(journal->ledger, sizeof(*journal->ledger));
	close_fd(&journal->mark);
	free(journal);
}

/* Each filter counts its ids from a random start, so only one knows a request. */
static int listener_of(const struct b4ns_context *context, const struct seccomp_notif *request)
{
	for (size_t i = 0; request->pid && i < context->listener_count; i++)
		if (notify_is_valid(context->listeners[i].fd, request->id))
			return context->listeners[i].fd;
	return -1;
}

/*
 * A switch that stopped halfway may have left a socket non-blocking, or out of
 * its epoll set. And a call that was the death of two workers gets no third.
 */
static void take_up_current(struct b4ns_context *context, struct ledger *ledger)
{
	const struct seccomp_notif request = ledger->current;
	const struct syscall_number *number = syscall_map_find(&context->syscalls, &request.data);
	int notify = listener_of(context, &request);

	for (size_t i = 0; i < ledger->held_end; i++)
		if (ledger->held[i].pid && ledger->held[i].id == request.id)
			return;
	if (notify < 0)
		return;

	bool again = number && ledger->retried != request.id && number->kind != SYSCALL_CONNECT &&
		     number->kind != SYSCALL_BIND && number->kind != SYSCALL_SOCKETCALL;
	ledger->retried = request.id;
	if (!again || !b4ns_context_handle(context, notify, &request))
		notify_reply(notify, request.id, -ECONNABORTED);
}

/* Part of its data may have gone already. */
static bool is_send(const struct b4ns_context *context, const struct seccomp_notif *request)
{
	const struct syscall_number *number = syscall_map_find(&context->syscalls, &request->data);
	uint32_t which = (uint32_t)request->data.args[0];

	return number && number->kind == SYSCALL_SOCKETCALL && which >= SYS_SENDTO &&
	       which != SYS_ACCEPT4;
}

void journal_take_up(struct b4ns_context *context)
{
	struct ledger *ledger = context->journal->ledger;

	/* A server may make no call for days, and its doors must open now. */
	if (ledger->netns_cookie)
		netns_enter(&(struct call){ context, -1, { .pid = context->journal->pid } });
	take_up_current(context, ledger);
	/* A new hold takes the first free place, which is never beyond this one. */
	for (size_t i = 0; i < ledger->held_end; i++) {
		if (!ledger->held[i].pid)
			continue;

		int notify = listener_of(context, &ledger->held[i]);

		holds_make_current(&context->holds, &ledger->held[i]);
		if (notify >= 0 && (is_send(context, &ledger->current) ||
				    !b4ns_context_handle(context, notify, &ledger->current)))
			notify_reply(notify, ledger->current.id, -ECONNABORTED);
	}
}
