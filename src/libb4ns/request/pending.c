/* SPDX-License-Identifier: MIT */
#include "pending.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <time.h>

#include "api/context.h"
#include "base/cleanup.h"
#include "base/retry.h"
#include "base/sock.h"
#include "signals.h"
#include "switch/notify.h"

#define CHECKS_PER_TICK 256

/* The kernel's own code for "run the handler, then restart if SA_RESTART says so". */
#define ERESTARTSYS 512

struct hold {
	struct hold *next, **link;
	struct hold *next_in_bucket;
	struct call call;
	struct hold_terms terms;
	uint64_t since;
	uint64_t deadline; /* UINT64_MAX for none */
	struct signal_watch signals;
	unsigned interrupted;
	struct seccomp_notif *entry; /* in the ledger */
};

/*
 * A tick costs some 20 µs for each hold, so with many it comes less often. So
 * it does when even the youngest is old, as a server's accept is while it idles,
 * unless a signal may be waiting.
 */
static uint64_t next_tick(const struct holds *holds)
{
	uint64_t time = now_ns();
	uint64_t idle = holds->first && !holds->undecided ? (time - holds->first->since) / 16 : 0;

	return time + (10000 + 200 * holds->count) * NSEC_PER_USEC +
	       (idle < NSEC_PER_SEC / 4 ? idle : NSEC_PER_SEC / 4);
}

static void arm(struct holds *holds, uint64_t when)
{
	const struct itimerspec spec = { .it_value = { (time_t)(when / NSEC_PER_SEC),
						       (long)(when % NSEC_PER_SEC) } };

	if (!holds->armed_for || when < holds->armed_for) {
		holds->armed_for = when;
		retry_on_enomem(timerfd_settime(holds->timer, TFD_TIMER_ABSTIME, &spec, NULL));
	}
}

static void plan_tick(struct holds *holds, uint64_t deadline)
{
	uint64_t next = next_tick(holds);

	if (next < holds->review_at)
		holds->review_at = next;
	arm(holds, deadline < holds->review_at ? deadline : holds->review_at);
}

int holds_init(struct holds *holds, int events, struct ledger *ledger)
{
	struct epoll_event event = { EPOLLIN, { .ptr = holds } };

	holds->events = events;
	holds->ledger = ledger;
	holds->review_at = UINT64_MAX;
	holds->timer = or_errno(timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC));
	return holds->timer < 0 ? holds->timer
				: or_errno(epoll_ctl(events, EPOLL_CTL_ADD, holds->timer, &event));
}

/* The link that points at the thread's hold, or at the NULL that ends its bucket. */
static struct hold **link_to(struct holds *holds, __u32 tid)
{
	struct hold **link = &holds->by_thread[tid % ARRAY_SIZE(holds->by_thread)];

	while (*link && (*link)->call.request.pid != tid)
		link = &(*link)->next_in_bucket;
	return link;
}

/* A successor trusts an entry that has a pid. So the stores before this one must be complete. */
static void set_pid(struct seccomp_notif *entry, __u32 pid)
{
	atomic_signal_fence(memory_order_seq_cst);
	entry->pid = pid;
	atomic_signal_fence(memory_order_seq_cst);
}

static void vacate(struct holds *holds, struct seccomp_notif *entry)
{
	size_t index = entry - holds->ledger->held;

	set_pid(entry, 0);
	if (index < holds->first_free)
		holds->first_free = index;
}

void holds_make_current(struct holds *holds, struct seccomp_notif *entry)
{
	/* While the entry stands a successor passes over this id, and so over a part of a copy. */
	holds->ledger->current.id = entry->id;
	set_pid(&holds->ledger->current, entry->pid);
	holds->ledger->current.data = entry->data;
	vacate(holds, entry);
}

static void end(struct holds *holds, struct hold *hold, int result)
{
	*link_to(holds, hold->call.request.pid) = hold->next_in_bucket;
	*hold->link = hold->next;
	if (hold->next)
		hold->next->link = hold->link;
	holds->count--;

	/* The program's copy keeps the file, and so its registration, alive. */
	if (hold->terms.events)
		epoll_ctl(holds->events, EPOLL_CTL_DEL, hold->call.sock, NULL);
	if (result == CALL_AGAIN) {
		holds_make_current(holds, hold->entry);
		call_finish(&hold->call, call_dispatch(&hold->call));
	} else {
		call_finish(&hold->call, result);
		vacate(holds, hold->entry);
	}
	free(hold);
}

void holds_free(struct holds *holds)
{
	for (struct hold *hold = holds->first, *next; hold; hold = next) {
		next = hold->next;
		end(holds, hold, -ECONNABORTED);
	}
	close_fd(&holds->timer);
}

void holds_cancel(struct holds *holds, int notify)
{
	for (struct hold *hold = holds->first, *next; hold; hold = next) {
		next = hold->next;
		if (hold->call.notify == notify)
			end(holds, hold, CALL_ANSWERED);
	}
}

/* The holds themselves stay until the next tick, since their events may be in hand. */
void holds_release_listeners(struct holds *holds)
{
	for (struct hold *hold = holds->first; hold; hold = hold->next) {
		if (hold->terms.events != EPOLLIN ||
		    notify_is_valid(hold->call.notify, hold->call.request.id))
			continue;
		epoll_ctl(holds->events, EPOLL_CTL_DEL, hold->call.sock, NULL);
		close_fd(&hold->call.sock);
	}
}

static uint64_t deadline_of(int sock, int option)
{
	struct timeval timeout = { 0 };

	retry_on_enomem(
		getsockopt(sock, SOL_SOCKET, option, &timeout, &(socklen_t){ sizeof(timeout) }));
	if ((!timeout.tv_sec && !timeout.tv_usec) || timeout.tv_sec >= INT32_MAX)
		return UINT64_MAX;
	return now_ns() + timeout.tv_sec * NSEC_PER_SEC + timeout.tv_usec * NSEC_PER_USEC;
}

static struct seccomp_notif *enter_in_ledger(struct holds *holds,
					     const struct seccomp_notif *request)
{
	struct ledger *ledger = holds->ledger;
	size_t i = holds->first_free;

	while (i < ledger->held_end && ledger->held[i].pid)
		i++;
	holds->first_free = i;
	if (i == HOLDS_MAX)
		return NULL;
	ledger->held_end += i == ledger->held_end;
	ledger->held[i].id = request->id;
	ledger->held[i].data = request->data;
	set_pid(&ledger->held[i], request->pid);
	return &ledger->held[i];
}

int call_hold(const struct call *call, struct hold_terms terms)
{
	struct holds *holds = &call->context->holds;
	uint64_t deadline =
		terms.until
			?: deadline_of(call->sock,
				       terms.events == EPOLLIN ? SO_RCVTIMEO : SO_SNDTIMEO);

	/* A thread waits in one call at a time, so an older hold of its own was interrupted. */
	struct hold *old = *link_to(holds, call->request.pid);
	if (old) {
		/* Natively a timed call is not restarted, so signals cannot put its end off. */
		if (old->call.kind == call->kind &&
		    sock_cookie(old->call.sock) == sock_cookie(call->sock)) {
			deadline = old->deadline;
			terms.on_timeout = old->terms.on_timeout;
		}
		end(holds, old, CALL_ANSWERED);
	}

	cleanup_close int sock = or_errno(fcntl(call->sock, F_DUPFD_CLOEXEC, 0));
	cleanup_free struct hold *hold = malloc(sizeof(*hold));
	/* By edge: a socket that was shut down before it connected stays hung up as it waits. */
	struct epoll_event event = { terms.events | EPOLLET, { .ptr = hold } };
	if (sock < 0 || !hold)
		return sock < 0 ? sock : -ENOMEM;
	*hold = (struct hold){ holds->first, &holds->first,
			       NULL,	     *call,
			       terms,	     now_ns(),
			       deadline,     .entry = enter_in_ledger(holds, &call->request) };
	if (!hold->entry)
		return context_at_limit(call->context, HOLDS_MAX, "waiting calls");
	if (terms.events && epoll_ctl(holds->events, EPOLL_CTL_ADD, sock, &event) < 0) {
		vacate(holds, hold->entry);
		return -errno;
	}
	hold->call.sock = take_fd(&sock);
	hold->call.thread = NULL;
	/* An accept and a Unix socket's calls wait with no ADDFD before them: see signals.c. */
	hold->signals.interruptible = terms.events == EPOLLIN || call->shown == AF_UNIX;
	if (hold->next)
		hold->next->link = &hold->next;
	holds->first = *link_to(holds, call->request.pid) = take_pointer(hold);
	holds->count++;
	plan_tick(holds, deadline);
	return CALL_HELD;
}

void holds_ready(struct holds *holds, struct hold *hold)
{
	/* Resuming would use up the socket's error, which the program now has to fetch itself. */
	bool waiting = notify_is_valid(hold->call.notify, hold->call.request.id);
	int result = waiting ? hold->terms.resume(&hold->call) : CALL_ANSWERED;

	if (result != CALL_HELD)
		end(holds, hold, result);
}

static int review(struct hold *hold, struct signal_round *round, uint64_t time, bool its_turn)
{
	struct call *call = &hold->call;

	/*
	 * Look for the signal first. If the call is still waiting after that, the
	 * filter has WAIT_KILLABLE_RECV, and the handler cannot run until we reply.
	 */
	bool signalled = !hold->terms.until && signal_is_waiting(call, &hold->signals, round);
	if (!its_turn && !signalled && hold->terms.events && time < hold->deadline)
		return CALL_HELD;
	if (!notify_is_valid(call->notify, call->request.id))
		/* A timed call stays for one more tick, for its restart to find. */
		return hold->deadline != UINT64_MAX && !hold->interrupted++ ? CALL_HELD
									    : CALL_ANSWERED;

	int result = hold->terms.events ? CALL_HELD : hold->terms.resume(call);
	if (result != CALL_HELD || (!signalled && time < hold->deadline))
		return result;
	if (call->progress)
		return call->progress;
	if (!signalled)
		return hold->terms.on_timeout;
	return hold->deadline == UINT64_MAX ? -ERESTARTSYS : -EINTR;
}

void holds_tick(struct holds *holds)
{
	uint64_t time = now_ns(), earliest = UINT64_MAX;
	/* Or each of a thousand timeouts would have the thousand others looked at. */
	bool all = time >= holds->review_at;
	/*
	 * To say whether a call still waits, the kernel walks the list of all that do.
	 * So among many we ask for each in turn, and for the next after one that ended.
	 */
	size_t stride = holds->count / CHECKS_PER_TICK + 1, turn = holds->reviews += all;
	struct signal_round round = { 0 };
	bool ended = false;

	/* Disarming also takes the expiry away. */
	timerfd_settime(holds->timer, 0, &(struct itimerspec){ 0 }, NULL);
	holds->armed_for = 0;
	for (struct hold *hold = holds->first, *next; hold; hold = next) {
		bool its_turn = ended || turn++ % stride == 0;
		int result = all || time >= hold->deadline ? review(hold, &round, time, its_turn)
							   : CALL_HELD;

		ended = result != CALL_HELD;
		next = hold->next;
		if (ended)
			end(holds, hold, result);
		else if (hold->deadline < earliest)
			earliest = hold->deadline;
	}
	if (all)
		holds->undecided = round.undecided;
	if (all || !holds->count)
		holds->review_at = UINT64_MAX;
	if (holds->count)
		plan_tick(holds, earliest);
}
