/* SPDX-License-Identifier: MIT */
/* A context's notify descriptors, and its event loop. */
#include <malloc.h>
#include <sys/epoll.h>

#include "base/cleanup.h"
#include "context.h"
#include "switch/notify.h"
#include "switch/switch.h"

#define LARGE_TABLE 16

static int watch(int set, int fd)
{
	return or_errno(
		epoll_ctl(set, EPOLL_CTL_ADD, fd, &(struct epoll_event){ .events = EPOLLIN }));
}

int b4ns_context_attach(struct b4ns_context *context, int notify_fd)
{
	cleanup_close int notify = notify_fd;
	int r = notify_check(notify);

	if (r < 0)
		return r;

	struct pollfd *grown =
		reallocarray(context->listeners, context->listener_count + 3, sizeof(*grown));
	if (!grown)
		return -ENOMEM;
	context->listeners = grown;
	r = context->outer < 0 ? 0 : watch(context->outer, notify);
	if (r < 0)
		return r;
	notify_prefer_sync(notify);
	grown[context->listener_count++] = (struct pollfd){ take_fd(&notify), POLLIN, 0 };
	return 0;
}

static void detach(struct b4ns_context *context, size_t index)
{
	int notify = context->listeners[index].fd;

	holds_cancel(&context->holds, notify);
	if (context->outer >= 0)
		epoll_ctl(context->outer, EPOLL_CTL_DEL, notify, NULL);
	close(notify);
	context->listeners[index] = context->listeners[--context->listener_count];
	context->ended = !context->listener_count;
}

int b4ns_context_fd(struct b4ns_context *context)
{
	if (context->outer >= 0)
		return context->outer;

	cleanup_close int outer = or_errno(epoll_create1(EPOLL_CLOEXEC));
	int r = outer < 0 ? outer : watch(outer, context->events);
	for (size_t i = 0; r == 0 && i < context->listener_count; i++)
		r = watch(outer, context->listeners[i].fd);
	if (r < 0)
		return r;
	context->outer = take_fd(&outer);
	return context->outer;
}

static void serve_events(struct b4ns_context *context)
{
	struct epoll_event events[64];
	int count = epoll_wait(context->events, events, ARRAY_SIZE(events), 0);
	bool tick = false;

	for (int i = 0; i < count; i++) {
		if (events[i].data.ptr == &context->netns.addresses)
			addresses_changed(&context->netns.addresses);
		else if (events[i].data.ptr == &context->doors)
			doors_admit(context);
		else if (events[i].data.ptr == &context->holds)
			tick = true;
		else
			holds_ready(&context->holds, events[i].data.ptr);
	}
	/* Last, because it may end holds that have an event in this batch. */
	if (tick)
		holds_tick(&context->holds);
}

static void serve_listener(struct b4ns_context *context, int notify)
{
	struct seccomp_notif *request = &context->journal->ledger->current;

	/* Whoever asked to hear of another call wanted it checked, and we cannot. */
	if (notify_receive(notify, request) == 0 && !b4ns_context_handle(context, notify, request))
		notify_reply(notify, request->id, -ENOSYS);
}

/*
 * One round; returns whether wake_fd is readable. The notify descriptors are
 * polled directly: through an epoll set the wake-up loses its hand-over of the CPU.
 */
static int serve(struct b4ns_context *context, int wake_fd, int timeout)
{
	struct pollfd *fds = context->listeners;
	size_t count = context->listener_count;

	if (!context->taken_up && !context->own_journal)
		journal_take_up(context);
	context->taken_up = true;
	fds[count] = (struct pollfd){ context->events, POLLIN, 0 };
	fds[count + 1] = (struct pollfd){ wake_fd, POLLIN, 0 };
	int ready = poll(fds, count + 2, timeout);
	if (ready < 0)
		return errno == EINTR ? 0 : -errno;
	context->idle_rounds = ready || timeout == 0 ? 0 : context->idle_rounds + 1;
	if (context->idle_rounds) {
		b4ns_fdtable_sweep(context->sockets);
		threads_sweep(&context->sw->threads);
#ifdef __GLIBC__ /* it keeps what a burst has freed, megabytes after 50,000 sockets */
		malloc_trim(0);
#endif
	}

	/* First, so that a connect sees the address that was added just before it. */
	if (fds[count].revents)
		serve_events(context);
	for (size_t i = count; i-- > 0;) {
		if (fds[i].revents & POLLIN)
			serve_listener(context, fds[i].fd);
		else if (fds[i].revents & (POLLHUP | POLLNVAL))
			detach(context, i);
	}
	blocked_jobs_sweep(&context->nshelpers.blocked);
	return fds[count + 1].revents != 0;
}

/*
 * Tables are swept as they grow, which leaves the last burst's dead in them. So
 * large ones are also swept when calls cease: after 1 s, 4 s, and so on for an hour.
 */
static int time_until_sweep(const struct b4ns_context *context)
{
	bool large = context->has_parked || fdtable_count(context->sockets) > LARGE_TABLE ||
		     context->sw->threads.count > LARGE_TABLE || context->nshelpers.blocked.count;

	return large && context->idle_rounds <= 6 ? 1000 << 2 * context->idle_rounds : -1;
}

int b4ns_context_run(struct b4ns_context *context, int wake_fd)
{
	int r = 0;

	while (r == 0 && context->listener_count)
		r = serve(context, wake_fd, time_until_sweep(context));
	return r;
}

int b4ns_context_dispatch(struct b4ns_context *context)
{
	int r = serve(context, -1, 0);

	return r < 0 ? r : (int)context->listener_count;
}
