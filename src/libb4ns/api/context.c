/* SPDX-License-Identifier: MIT */
/* A context's life and settings. */
#include "context.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "filter/traps.h"
#include "protocols/emulated_tcp.h"
#include "publish/ports.h"
#include "switch/switch.h"

#define ALL_SECRETS_MAX 65536

void context_report(const struct b4ns_context *context, int priority, const char *format, ...)
{
	char message[768];
	va_list args;

	va_start(args, format);
	vsnprintf(message, sizeof(message), format, args);
	va_end(args);
	context->log(context->log_data, priority, message);
}

int context_at_limit(const struct b4ns_context *context, int limit, const char *what)
{
	context_log(context, LOG_WARNING,
		    "calls fail with ENOBUFS until the container is within the limit of %d %s",
		    limit, what);
	return -ENOBUFS;
}

int context_add_secrets(struct b4ns_context *context, size_t count)
{
	if (context->write_only + count > ALL_SECRETS_MAX) {
		b4ns_fdtable_sweep(context->sockets);
		context->write_only = 0;
		for (struct socket_state *s = NULL; (s = b4ns_fdtable_next(context->sockets, s));)
			context->write_only += s->options.write_only_count;
	}
	if (context->write_only + count > ALL_SECRETS_MAX)
		return context_at_limit(context, ALL_SECRETS_MAX, "keys on all sockets");
	context->write_only += count;
	return 0;
}

bool context_runtime_holds(const struct b4ns_context *context, const struct address *local,
			   int type, bool release)
{
	const struct b4ns_endpoint endpoint = address_to_endpoint(local);

	return context->network.clash &&
	       context->network.clash(context->network.data, &endpoint, type, release) > 0;
}

int context_find_path(const struct b4ns_context *context, const struct address *to, int type,
		      struct b4ns_path *path)
{
	*path = (struct b4ns_path){ B4NS_PATH_NONE };
	if (!context->find_path)
		return 0;

	const struct b4ns_endpoint endpoint =
		to ? address_to_endpoint(to) : (struct b4ns_endpoint){ 0 };

	return context->find_path(context->path_data, to ? &endpoint : NULL, type, path);
}

int context_is_closed(const struct b4ns_context *context, int type, bool *closed)
{
	struct b4ns_path outside;
	int r = context_find_path(context, NULL, type, &outside);

	*closed = outside.kind == B4NS_PATH_CLOSED;
	return r;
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

	free(state->options.write_only);
	stand_in_free(state->stand_in);
}

/* What a predecessor had on its heap is gone. */
static int adopt_states(struct b4ns_context *context)
{
	int r = 0;

	for (struct socket_state *s = NULL; (s = b4ns_fdtable_next(context->sockets, s));) {
		s->options.write_only_lost |= s->options.write_only_count != 0;
		s->options.write_only_count = 0;
		s->options.write_only = NULL;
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

/* Why the container could pass egress rules, or NULL. */
static const char *way_past_rules(const struct b4ns_context *context)
{
	if (context->netns.is_hosts)
		return "the container has no network namespace of its own: give it one";
	if (!(context->flags & B4NS_TRAP_CORE))
		return "the container's seccomp profile is not b4ns's, and leaves ways past them "
		       "open: use b4ns's profile";
	if (context->has_udp)
		return "the container has UDP sockets of the host: restart it without UDP";
	if (context->journal->ledger->unfiltered)
		return "the container may have a socket that passes them: restart it";
	return NULL;
}

static int check_rules_hold(const struct b4ns_context *context, const struct b4ns_policy *rules,
			    struct b4ns_error *error)
{
	const char *way = b4ns_policy_restricts(rules) ? way_past_rules(context) : NULL;

	return way ? error_set(error, -EINVAL, "--allow and --deny would not hold, as %s", way) : 0;
}

int b4ns_context_set_rules(struct b4ns_context *context, const struct b4ns_policy *rules,
			   struct b4ns_error *error)
{
	int r = check_traps(policy_route_traps(rules), context->flags, error);

	/* What the host has lost since they were accepted fails only the calls that need it. */
	if (r == 0 && !context->restores)
		r = policy_check_links(rules, context->policy, error)
			    ?: port_check_outbound(rules, error);
	if (r == 0)
		r = check_rules_hold(context, rules, error);
	if (r < 0)
		return r;
	free(take_pointer(context->turns));
	context->rules = rules;
	context->restricts = b4ns_policy_restricts(rules);
	context->restores = false;
	context->journal->ledger->ruled = true;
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
		r = journal->ledger->served ? ports_reserve(policy, error)
					    : b4ns_policy_reserve(policy, error);
	if (r < 0)
		return r;

	struct b4ns_context *c = malloc(sizeof(*c));
	if (!c)
		return error_set(error, -ENOMEM, "out of memory");
	*c = (struct b4ns_context){ .policy = policy,
				    .rules = policy,
				    .journal = journal,
				    .flags = flags,
				    .restores = journal->ledger->ruled,
				    .has_udp = policy->settings.udp,
				    .restricts = b4ns_policy_restricts(policy),
				    .routing = -1,
				    .holds.timer = -1,
				    .doors.events = -1,
				    .events = -1,
				    .outer = -1,
				    .log_priority = -1 };
	r = set_up(c);
	if (r < 0)
		cannot_serve(journal->pid, r, error);
	else if (!journal->ledger->served)
		r = check_rules_hold(c, policy, error);
	if (r < 0) {
		b4ns_context_free(c);
		return r;
	}
	journal->ledger->served = true;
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
	bindings_free(&context->bindings, !context->own_journal && !context->ended);
	nshelpers_stop(&context->nshelpers);
	blocked_jobs_free(&context->nshelpers.blocked);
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

void b4ns_context_set_paths(struct b4ns_context *context, b4ns_path_fn *find, void *data)
{
	context->find_path = find;
	context->path_data = data;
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
