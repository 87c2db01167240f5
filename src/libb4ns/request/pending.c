/* SPDX-License-Identifier: MIT */
/* The list of pending calls, their entries in the journal, and the timer that polls them. */
#include "pending.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/param.h>
#include <sys/time.h>
#include <sys/timerfd.h>

#include "base/cleanup.h"
#include "base/events.h"
#include "base/retry.h"
#include "base/sock.h"
#include "call.h"
#include "signals.h"
#include "switch/notify.h"

#define POLL_INTERVAL (10 * NSEC_PER_MSEC)
#define POLL_INTERVAL_PER_CALL (200 * NSEC_PER_USEC)
#define LONGEST_BACKOFF (250 * NSEC_PER_MSEC)
#define VALIDITY_CHECKS_PER_POLL 256

/* The kernel's own code for "run the signal handler, then restart if SA_RESTART says so". */
#define ERESTARTSYS 512

struct pending_call {
	struct pending_call *next;
	struct pending_call **link; /* the pointer to it in the list of all */
	struct pending_call *next_in_bucket;
	struct call call;
	struct wait_spec spec;
	uint64_t since;
	uint64_t deadline;
	struct signal_watch signals;
	bool was_interrupted;
	struct seccomp_notif *entry; /* in the journal */
};

/* A new worker trusts an entry that has a pid, so the other stores must come before this one. */
static void set_pid(struct seccomp_notif *entry, __u32 pid)
{
	atomic_signal_fence(memory_order_seq_cst);
	entry->pid = pid;
	atomic_signal_fence(memory_order_seq_cst);
}

/* NULL if the journal is full. */
static struct seccomp_notif *add_entry(struct pending_calls *calls,
				       const struct seccomp_notif *request)
{
	struct journal_header *journal = calls->journal;
	size_t i = calls->first_free_entry;

	while (i < journal->pending_end && journal->pending[i].pid)
		i++;
	calls->first_free_entry = i;
	if (i == PENDING_CALLS_MAX)
		return NULL;
	if (i == journal->pending_end)
		journal->pending_end++;
	journal->pending[i].id = request->id;
	journal->pending[i].data = request->data;
	set_pid(&journal->pending[i], request->pid);
	return &journal->pending[i];
}

static void remove_entry(struct pending_calls *calls, struct seccomp_notif *entry)
{
	size_t index = entry - calls->journal->pending;

	set_pid(entry, 0);
	calls->first_free_entry = MIN(calls->first_free_entry, index);
}

void pending_make_current(struct pending_calls *calls, struct seccomp_notif *entry)
{
	struct seccomp_notif *current = &calls->journal->current;

	/*
	 * Write the id first. A new worker skips a `current` whose id is still pending, so it never
	 * uses a half-written one.
	 */
	current->id = entry->id;
	set_pid(current, entry->pid);
	current->data = entry->data;
	remove_entry(calls, entry);
}

/*
 * Polling costs some 20 µs a call, so with many calls it is done less often. It also backs off
 * when even the newest call is old, as an idle server's accept is, unless a signal may be waiting.
 */
static uint64_t time_of_next_poll(const struct pending_calls *calls)
{
	uint64_t now = now_ns();
	uint64_t backoff = 0;

	if (calls->newest && !calls->poll_soon)
		backoff = MIN((now - calls->newest->since) / 16, LONGEST_BACKOFF);
	return now + POLL_INTERVAL + POLL_INTERVAL_PER_CALL * calls->count + backoff;
}

/* Has the timer expire by the deadline, and by the next poll. */
static void schedule(struct pending_calls *calls, uint64_t deadline)
{
	uint64_t next_poll = time_of_next_poll(calls);

	calls->next_poll = MIN(calls->next_poll, next_poll);

	uint64_t expiry = MIN(deadline, calls->next_poll);
	if (calls->timer_expiry && calls->timer_expiry <= expiry)
		return;

	const struct itimerspec spec = { .it_value = { .tv_sec = (time_t)(expiry / NSEC_PER_SEC),
						       .tv_nsec = (long)(expiry % NSEC_PER_SEC) } };
	calls->timer_expiry = expiry;
	retry_on_enomem(timerfd_settime(calls->timer, TFD_TIMER_ABSTIME, &spec, NULL));
}

int pending_init(struct pending_calls *calls, int events, struct journal_header *journal)
{
	calls->events = events;
	calls->journal = journal;
	calls->next_poll = NO_DEADLINE;
	calls->timer = or_errno(timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC));
	if (calls->timer < 0)
		return calls->timer;
	return events_add(events, calls->timer, EPOLLIN, calls);
}

/* The pointer to the thread's pending call, or to the NULL that ends its bucket. */
static struct pending_call **find_thread(struct pending_calls *calls, __u32 tid)
{
	struct pending_call **link = &calls->by_thread[tid % ARRAY_SIZE(calls->by_thread)];

	while (*link && (*link)->call.request.pid != tid)
		link = &(*link)->next_in_bucket;
	return link;
}

static void list_add(struct pending_calls *calls, struct pending_call *pending)
{
	pending->next = calls->newest;
	pending->link = &calls->newest;
	if (pending->next)
		pending->next->link = &pending->next;
	calls->newest = pending;
	*find_thread(calls, pending->call.request.pid) = pending;
	calls->count++;
}

static void list_remove(struct pending_calls *calls, struct pending_call *pending)
{
	*find_thread(calls, pending->call.request.pid) = pending->next_in_bucket;
	*pending->link = pending->next;
	if (pending->next)
		pending->next->link = pending->link;
	calls->count--;
}

static void finish(struct pending_calls *calls, struct pending_call *pending, int result)
{
	struct call *call = &pending->call;

	list_remove(calls, pending);
	/* Closing our copy would not end the registration, since the program has the file too. */
	if (pending->spec.events)
		events_remove(calls->events, call->sock);
	if (result == CALL_AGAIN) {
		pending_make_current(calls, pending->entry);
		call_reply(call, call->handler(call));
	} else {
		call_reply(call, result);
		remove_entry(calls, pending->entry);
	}
	free(pending);
}

void pending_free(struct pending_calls *calls)
{
	for (struct pending_call *pending = calls->newest, *next; pending; pending = next) {
		next = pending->next;
		finish(calls, pending, -ECONNABORTED);
	}
	close_fd(&calls->timer);
}

void pending_cancel(struct pending_calls *calls, int notify)
{
	for (struct pending_call *pending = calls->newest, *next; pending; pending = next) {
		next = pending->next;
		if (pending->call.notify == notify)
			finish(calls, pending, CALL_ANSWERED);
	}
}

static bool still_waits(const struct pending_call *pending)
{
	return notify_is_valid(pending->call.notify, pending->call.request.id);
}

/* The entries stay until the next poll, since the event loop may have their events in hand. */
void pending_release_listeners(struct pending_calls *calls)
{
	for (struct pending_call *pending = calls->newest; pending; pending = pending->next) {
		if (pending->spec.events != EPOLLIN || still_waits(pending))
			continue;
		events_close_fd(calls->events, &pending->call.sock);
	}
}

static uint64_t deadline_of(const struct call *call, const struct wait_spec *spec)
{
	int option = spec->events == EPOLLIN ? SO_RCVTIMEO : SO_SNDTIMEO;
	struct timeval timeout = { 0 };
	socklen_t length = sizeof(timeout);

	if (spec->deadline)
		return spec->deadline;
	retry_on_enomem(getsockopt(call->sock, SOL_SOCKET, option, &timeout, &length));
	if (!timerisset(&timeout) || timeout.tv_sec >= INT32_MAX)
		return NO_DEADLINE;
	return now_ns() + timeout.tv_sec * NSEC_PER_SEC + timeout.tv_usec * NSEC_PER_USEC;
}

/* A thread waits in one call at a time, so an earlier pending call of its own was interrupted. */
static void supersede_earlier_call(struct pending_calls *calls, struct pending_call *pending)
{
	const struct call *call = &pending->call;
	struct pending_call *earlier = *find_thread(calls, call->request.pid);

	if (!earlier)
		return;
	/* Natively a call with a timeout is not restarted, so signals must not put its end off. */
	if (earlier->call.syscall == call->syscall &&
	    sock_cookie(earlier->call.sock) == sock_cookie(call->sock)) {
		pending->deadline = earlier->deadline;
		pending->spec.timeout_result = earlier->spec.timeout_result;
	}
	finish(calls, earlier, CALL_ANSWERED);
}

int call_wait(const struct call *call, struct wait_spec spec)
{
	struct pending_calls *calls = &call->container->pending;
	cleanup_free struct pending_call *pending = malloc(sizeof(*pending));

	if (!pending)
		return -ENOMEM;
	*pending = (struct pending_call){
		.call = *call,
		.spec = spec,
		.since = now_ns(),
		.deadline = deadline_of(call, &spec),
		/* No ADDFD comes before an accept's wait, or a Unix socket's: see signals.c. */
		.signals.interruptible = spec.events == EPOLLIN || call->program_domain == AF_UNIX,
	};
	supersede_earlier_call(calls, pending);

	cleanup_close int sock = or_errno(fcntl(call->sock, F_DUPFD_CLOEXEC, 0));
	if (sock < 0)
		return sock;
	pending->entry = add_entry(calls, &call->request);
	if (!pending->entry)
		return container_at_limit(call->container, PENDING_CALLS_MAX, "waiting calls");

	/* Edge-triggered: a socket that was shut down before it connected stays hung up. */
	int r = spec.events ? events_add(calls->events, sock, spec.events | EPOLLET, pending) : 0;
	if (r < 0) {
		remove_entry(calls, pending->entry);
		return r;
	}
	pending->call.sock = take_fd(&sock);
	pending->call.thread = NULL;
	list_add(calls, take_pointer(pending));
	schedule(calls, calls->newest->deadline);
	return CALL_PENDING;
}

void pending_on_socket(struct pending_calls *calls, struct pending_call *pending)
{
	/*
	 * Resuming an interrupted call would consume the socket's error, which the program needs.
	 */
	int result = still_waits(pending) ? pending->spec.resume(&pending->call) : CALL_ANSWERED;

	if (result != CALL_PENDING)
		finish(calls, pending, result);
}

/* An interrupted call with a timeout stays for one more poll, so that its restart finds it. */
static int result_after_interruption(struct pending_call *pending)
{
	if (pending->deadline == NO_DEADLINE || pending->was_interrupted)
		return CALL_ANSWERED;
	pending->was_interrupted = true;
	return CALL_PENDING;
}

static int poll_call(struct pending_call *pending, struct signal_scan *scan, uint64_t now,
		     bool check_validity)
{
	struct call *call = &pending->call;
	bool timed_out = now >= pending->deadline;
	bool has_events = pending->spec.events != 0;
	/*
	 * Look for the signal first. If the call still waits after that, the filter has
	 * WAIT_KILLABLE_RECV, and the signal's handler cannot run until we reply.
	 */
	bool signalled =
		!pending->spec.deadline && signal_is_waiting(call, &pending->signals, scan);

	if (has_events && !signalled && !timed_out && !check_validity)
		return CALL_PENDING;
	if (!still_waits(pending))
		return result_after_interruption(pending);

	int result = has_events ? CALL_PENDING : pending->spec.resume(call);
	if (result != CALL_PENDING || (!signalled && !timed_out))
		return result;
	if (call->bytes_sent)
		return call->bytes_sent;
	if (!signalled)
		return pending->spec.timeout_result;
	return pending->deadline == NO_DEADLINE ? -ERESTARTSYS : -EINTR;
}

void pending_on_timer(struct pending_calls *calls)
{
	uint64_t now = now_ns();
	uint64_t earliest_deadline = NO_DEADLINE;
	struct signal_scan scan = { 0 };
	/* Between polls only expired calls are looked at, or n timeouts would cost n² looks. */
	bool polls_all = now >= calls->next_poll;

	if (polls_all)
		calls->polls++;

	/*
	 * To say whether a call still waits, the kernel walks the list of all that do. So among
	 * many calls each poll checks every nth, and the one after a call that has ended.
	 */
	size_t stride = calls->count / VALIDITY_CHECKS_PER_POLL + 1;
	size_t position = calls->polls;
	bool previous_ended = false;

	/* Disarming the timer also clears its expiry. */
	timerfd_settime(calls->timer, 0, &(struct itimerspec){ 0 }, NULL);
	calls->timer_expiry = 0;
	for (struct pending_call *pending = calls->newest, *next; pending; pending = next) {
		bool check_validity = previous_ended || position++ % stride == 0;
		int result = CALL_PENDING;

		if (polls_all || now >= pending->deadline)
			result = poll_call(pending, &scan, now, check_validity);
		previous_ended = result != CALL_PENDING;
		next = pending->next;
		if (previous_ended)
			finish(calls, pending, result);
		else
			earliest_deadline = MIN(earliest_deadline, pending->deadline);
	}
	if (polls_all)
		calls->poll_soon = scan.undecided;
	if (polls_all || !calls->count)
		calls->next_poll = NO_DEADLINE;
	if (calls->count)
		schedule(calls, earliest_deadline);
}
