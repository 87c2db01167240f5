/* SPDX-License-Identifier: MIT */
/* A context's life, and its event loop. */
#include "context.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>

#include "cleanup.h"
#include "error.h"
#include "notify.h"
#include "ports.h"
#include "stand_in.h"
#include "switch.h"
#include "traps.h"

#define LARGE_TABLE 16

void context_report(const struct b4ns_context *context, int priority, const char *format, ...)
{
	char message[768];
	va_list args;

	va_start(args, format);
	vsnprintf(message, sizeof(message), format, args);
	va_end(args);
	context->log(context->log_data, priority, message);
}

bool context_runtime_holds(const struct b4ns_context *context, const struct address *local,
			   int type, bool release)
{
	const struct b4ns_endpoint endpoint = address_to_endpoint(local);

	return context->network.clash &&
	       context->network.clash(context->network.data, &endpoint, type, release) > 0;
}

int context_sweep_bindings(struct b4ns_context *context)
{
	holds_release_listeners(&context->holds);

	int r = b4ns_fdtable_sweep(context->bindings.table);
	doors_prune(context);
	return r < 0 ? r : 0;
}

static void release_state(void *data)
{
	struct socket_state *state = data;

	free(state->options.secrets);
	stand_in_free(state->stand_in);
}

/* What a predecessor had on its heap is gone. */
static int adopt_states(struct b4ns_context *context)
{
	int r = 0;

	for (struct socket_state *s = NULL; (s = b4ns_fdtable_next(context->sockets, s));) {
		s->options.secrets_lost |= s->options.secret_count != 0;
		s->options.secret_count = 0;
		s->options.secrets = NULL;
		s->stand_in = s->is_stand_in ? stand_in_empty() : NULL;
		r = s->is_stand_in && !s->stand_in ? -ENOMEM : r;
		context->disguises |= s->shown;
	}
	return r;
}

static int set_up(struct b4ns_context *context)
{
	struct b4ns_journal *journal = context->journal;
	int r = netns_open(&context->netns, journal->mark);

	if (r < 0)
		return r;
	syscall_map_init(&context->syscalls, context->flags);
	context->listeners = calloc(2, sizeof(struct pollfd));
	if (!context->listeners)
		return -ENOMEM;
	r = context->events = or_errno(epoll_create1(EPOLL_CLOEXEC));
	if (r >= 0)
		r = holds_init(&context->holds, context->events, journal->ledger);
	if (r >= 0)
		r = bindings_init(&context->bindings, context->policy, &journal->bindings,
				  context->flags & B4NS_TRAP_CORE);
	if (r >= 0)
		r = b4ns_switch_new(&context->sw, context->flags);
	if (r >= 0)
		r = fdtable_new_in(&context->sockets, &journal->sockets, release_state);
	return r < 0 ? r : adopt_states(context);
}

/* Without the name calls a program only sees the real names, but the others are its sockets. */
static int check_traps(unsigned needed, unsigned flags, struct b4ns_error *error)
{
	unsigned missing = needed & ~flags & (B4NS_TRAP_UNIX | B4NS_TRAP_UDP);

	return missing ? error_set(error, -EINVAL,
				   "the container's seccomp filter lacks the traps that %s needs: "
				   "make its profile again with these flags, and restart it",
				   missing & B4NS_TRAP_UNIX ? "unix:PATH" : "--udp")
		       : 0;
}

int b4ns_context_set_rules(struct b4ns_context *context, const struct b4ns_policy *rules,
			   struct b4ns_error *error)
{
	int r = check_traps(policy_route_traps(rules), context->flags, error);

	if (r == 0)
		r = policy_check_links(rules, context->policy, error)
			    ?: port_check_outbound(rules, error);
	if (r < 0)
		return r;
	if (rules->egress.count && context->has_udp)
		return error_set(error, -EINVAL,
				 "the container has UDP sockets of the host, so --allow and --deny "
				 "would not hold: restart it without UDP");
	free(take_pointer(context->turns));
	context->rules = rules;
	return 0;
}

static int cannot_serve(pid_t pid, int code, struct b4ns_error *error)
{
	return error_set(error, code, "cannot serve the container of process %d: %s", pid,
			 strerror(-code));
}

int b4ns_context_resume(struct b4ns_context **context, struct b4ns_policy *policy,
			struct b4ns_journal *journal, unsigned flags, struct b4ns_error *error)
{
	if (flags & ~(TRAPS_ALL | B4NS_SINGLE_THREADED))
		return error_set(error, -EINVAL, "unknown flags %#x", flags);

	int r = check_traps(b4ns_policy_traps(policy), flags, error);
	if (r == 0)
		r = b4ns_policy_reserve(policy, error);
	if (r < 0)
		return r;

	struct b4ns_context *c = malloc(sizeof(*c));
	if (!c)
		return error_set(error, -ENOMEM, "out of memory");
	*c = (struct b4ns_context){ .policy = policy,
				    .rules = policy,
				    .journal = journal,
				    .flags = flags,
				    .has_udp = policy_has_udp(policy),
				    .routing = -1,
				    .holds.timer = -1,
				    .doors.events = -1,
				    .events = -1,
				    .outer = -1,
				    .log_priority = -1 };
	r = set_up(c);
	if (r < 0) {
		b4ns_context_free(c);
		return cannot_serve(journal->pid, r, error);
	}
	*context = c;
	return 0;
}

int b4ns_context_new(struct b4ns_context **context, struct b4ns_policy *policy, pid_t pid,
		     unsigned flags, struct b4ns_error *error)
{
	struct b4ns_journal *journal;
	int r = b4ns_journal_new(&journal, pid);

	if (r < 0)
		return cannot_serve(pid, r, error);
	r = b4ns_context_resume(context, policy, journal, flags, error);
	if (r < 0)
		b4ns_journal_free(journal);
	else
		(*context)->own_journal = journal;
	return r;
}

void b4ns_context_free(struct b4ns_context *context)
{
	if (!context)
		return;
	doors_free(&context->doors);
	holds_free(&context->holds);
	bindings_free(&context->bindings);
	deputies_stop(&context->deputies);
	b4ns_fdtable_free(context->sockets);
	b4ns_switch_free(context->sw);
	netns_close(&context->netns);
	while (context->listener_count)
		close(context->listeners[--context->listener_count].fd);
	free(context->listeners);
	close_fd(&context->events);
	close_fd(&context->outer);
	close_fd(&context->routing);
	b4ns_journal_free(context->own_journal);
	free(context->turns);
	free(context);
}

void b4ns_context_set_log(struct b4ns_context *context, b4ns_log_fn *log, void *data,
			  int max_priority)
{
	context->log = log;
	context->log_data = data;
	context->log_priority = log ? max_priority : -1;
}

void b4ns_context_set_shortcuts(struct b4ns_context *context, b4ns_shortcut_fn *find, void *data)
{
	context->find_shortcut = find;
	context->shortcut_data = data;
}

void b4ns_context_set_network(struct b4ns_context *context, b4ns_network_fn *found,
			      b4ns_clash_fn *clash, void *data)
{
	context->network.found = found;
	context->network.clash = clash;
	context->network.data = data;
}

int b4ns_context_set_memopen(struct b4ns_context *context, const char *path)
{
	char *copy = strdup(path);

	if (!copy)
		return -ENOMEM;
	free(context->sw->memopen);
	context->sw->memopen = copy;
	return 0;
}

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
	return fds[count + 1].revents != 0;
}

/*
 * Tables are swept as they grow, which leaves the last burst's dead in them. So
 * large ones are also swept when calls cease: after 1 s, 4 s, and so on for an hour.
 */
static int time_until_sweep(const struct b4ns_context *context)
{
	bool large = context->has_parked || fdtable_count(context->sockets) > LARGE_TABLE ||
		     context->sw->threads.count > LARGE_TABLE;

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
