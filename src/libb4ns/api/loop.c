/* SPDX-License-Identifier: MIT */
/* A context's notify descriptors, and its event loop. */

#include "base/cleanup.h"
#include "base/events.h"
#include "context.h"
#include "recovery.h"
#include "switch/notify.h"
#include "switch/switch.h"

#define LARGE_TABLE 16
#define IDLE_SWEEPS 7

int b4ns_context_attach(struct b4ns_context *context, int notify_fd)
{
	cleanup_close int notify = notify_fd;
	int r = notify_check(notify);

	if (r < 0)
		return r;

	size_t count = context->notify_count + 1;
	struct pollfd *grown =
		reallocarray(context->poll_fds, count + OTHER_POLL_FDS, sizeof(*grown));
	if (!grown)
		return -ENOMEM;
	context->poll_fds = grown;
	r = context->public_fd < 0 ? 0 : events_add_fd(context->public_fd, notify, EPOLLIN);
	if (r < 0)
		return r;
	notify_prefer_sync(notify);
	grown[context->notify_count++] =
		(struct pollfd){ .fd = take_fd(&notify), .events = POLLIN };
	return 0;
}

static void detach(struct b4ns_context *context, size_t index)
{
	int notify = context->poll_fds[index].fd;

	pending_cancel(&context->container.pending, notify);
	if (context->public_fd >= 0)
		events_remove(context->public_fd, notify);
	close(notify);
	context->poll_fds[index] = context->poll_fds[--context->notify_count];
	context->container_has_ended = context->notify_count == 0;
	if (context->container_has_ended)
		loopback_warning_give(&context->container);
}

int b4ns_context_fd(struct b4ns_context *context)
{
	if (context->public_fd >= 0)
		return context->public_fd;

	cleanup_close int set = events_open();
	if (set < 0)
		return set;

	int r = events_add_fd(set, context->container.events, EPOLLIN);
	if (r < 0)
		return r;
	for (size_t i = 0; i < context->notify_count; i++) {
		r = events_add_fd(set, context->poll_fds[i].fd, EPOLLIN);
		if (r < 0)
			return r;
	}
	context->public_fd = take_fd(&set);
	return context->public_fd;
}

/* Each event points to the object that it is for. */
static void serve_events(struct b4ns_context *context)
{
	struct container *container = &context->container;
	struct published *published = &context->published;
	struct inner_listeners *inner_listeners = &published->inner_listeners;
	struct epoll_event events[64];
	int count = epoll_wait(container->events, events, ARRAY_SIZE(events), 0);
	bool timer_expired = false;

	for (int i = 0; i < count; i++) {
		void *object = events[i].data.ptr;

		if (object == &container->netns.addresses) {
			addresses_changed(&container->netns.addresses);
		} else if (object == inner_listeners) {
			published_sweep(container);
			inner_listeners_accept(inner_listeners, container);
		} else if (object == &published->host_listeners) {
			published_sweep(container);
			host_listeners_accept(container);
		} else if (object == &published->waiting) {
			waiting_dispatch(&published->waiting);
		} else if (object == &published->loopback_warning) {
			published_sweep(container);
			loopback_warning_give(container);
		} else if (object == &container->pending) {
			timer_expired = true;
		} else {
			pending_on_socket(&container->pending, object);
		}
	}
	/* Last, because it may free pending calls that have an event in this batch. */
	if (timer_expired)
		pending_on_timer(&container->pending);
}

static void serve_notification(struct b4ns_context *context, int notify)
{
	struct seccomp_notif *request = &context->journal->header->current;

	if (notify_receive(notify, request) < 0)
		return;
	/*
	 * If a filter traps a call that we do not know, someone wanted it checked, and we cannot.
	 */
	if (!context_handle(context, notify, request))
		notify_reply(notify, request->id, -ENOSYS);
}

/*
 * Tables are swept as they grow, which leaves the closed sockets of the last burst in them. So
 * large ones are also swept when calls cease: after 1 s, 4 s, and so on for about an hour. That
 * also finds the published listeners that have been closed.
 */
static int milliseconds_until_sweep(const struct b4ns_context *context)
{
	const struct container *container = &context->container;
	bool has_garbage = fdtable_count(container->sockets.table) > LARGE_TABLE ||
			   container->sw->threads.count > LARGE_TABLE ||
			   container->sockets.any_connection_kept ||
			   fdtable_count(context->published.bindings.table) ||
			   container->nshelpers.blocked.count;

	if (!has_garbage || context->idle_timeouts >= IDLE_SWEEPS)
		return -1;
	return 1000 << (2 * context->idle_timeouts);
}

static void sweep_while_idle(struct b4ns_context *context)
{
	context->idle_timeouts++;
	b4ns_fdtable_sweep(context->container.sockets.table);
	threads_sweep(&context->container.sw->threads);
	if (fdtable_count(context->published.bindings.table))
		published_sweep(&context->container);
}

static void start(struct b4ns_context *context)
{
	context->has_started = true;
	if (!context->owns_journal)
		recover_calls(context);
	host_listeners_start(&context->container);
}

/*
 * Waits once, and serves what is ready. Returns whether wake_fd is readable.
 *
 * The notify descriptors are polled directly. Through an epoll set the wake-up would lose
 * SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP, which runs us on the caller's CPU.
 */
static int serve(struct b4ns_context *context, int wake_fd, int timeout)
{
	struct pollfd *fds = context->poll_fds;
	size_t count = context->notify_count;
	struct pollfd *events = &fds[count], *wake = &fds[count + 1];

	if (!context->has_started)
		start(context);

	*events = (struct pollfd){ .fd = context->container.events, .events = POLLIN };
	*wake = (struct pollfd){ .fd = wake_fd, .events = POLLIN };

	int ready = poll(fds, count + OTHER_POLL_FDS, timeout);
	if (ready < 0)
		return errno == EINTR ? 0 : -errno;
	if (ready == 0 && timeout != 0)
		sweep_while_idle(context);
	else
		context->idle_timeouts = 0;

	/* First, so that a connect sees the address that was added just before it. */
	if (events->revents)
		serve_events(context);
	/* Backwards, since detach moves the last descriptor into the gap. */
	for (size_t i = count; i-- > 0;) {
		if (fds[i].revents & POLLIN)
			serve_notification(context, fds[i].fd);
		else if (fds[i].revents & (POLLHUP | POLLNVAL))
			detach(context, i);
	}
	blocked_jobs_sweep(&context->container.nshelpers.blocked);
	return wake->revents != 0;
}

int b4ns_context_run(struct b4ns_context *context, int wake_fd)
{
	while (context->notify_count) {
		int r = serve(context, wake_fd, milliseconds_until_sweep(context));

		if (r != 0)
			return r;
	}
	return 0;
}

int b4ns_context_dispatch(struct b4ns_context *context)
{
	int r = serve(context, -1, 0);

	return r < 0 ? r : (int)context->notify_count;
}
