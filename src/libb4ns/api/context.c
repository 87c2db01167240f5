/* SPDX-License-Identifier: MIT */
/* Making and freeing a context, and giving it its rules. */
#include "context.h"

#include <string.h>
#include <sys/utsname.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/events.h"
#include "filter/traps.h"
#include "protocols/emulated_tcp.h"
#include "publish/ports.h"
#include "recovery.h"
#include "switch/switch.h"

static void release_socket_state(void *data)
{
	struct socket_state *state = data;

	free(state->options.write_only);
	emulated_tcp_free(state->emulated);
}

static bool linux_is_at_least(const char *version)
{
	struct utsname kernel;

	return uname(&kernel) == 0 && strverscmp(kernel.release, version) >= 0;
}

/* The members that b4ns_context_free needs to be valid. */
static void init(struct b4ns_context *context, const struct b4ns_policy *policy,
		 struct b4ns_journal *journal, unsigned flags)
{
	*context = (struct b4ns_context){
		.container = { .flags = flags,
			       .pid = journal->pid,
			       .has_udp = policy->settings.udp,
			       .has_linux_6_18 = linux_is_at_least("6.18"),
			       .journal = journal->header,
			       .pending.timer = -1,
			       .events = -1,
			       .log.max_priority = -1,
			       .published = &context->published,
			       .outbound = &context->outbound },
		.published = { .policy = policy_hold(policy),
			       .inner_listeners.events = -1,
			       .host_listeners.events = -1,
			       .waiting.events = -1,
			       .loopback_warning.timer = -1 },
		.outbound = { .spare.sock = -1, .routing = -1, .diag = -1 },
		.journal = journal,
		.restores_rules = journal->header->has_had_rules,
		.public_fd = -1,
		.checked_notify = -1,
	};
	outbound_set_rules(&context->outbound, policy);
	syscall_map_init(&context->syscalls, flags);
}

static int open_parts(struct b4ns_context *context)
{
	struct container *container = &context->container;
	struct b4ns_journal *journal = context->journal;

	int r = netns_init(&container->netns, journal->net_dev, published_reopen);
	if (r < 0)
		return r;
	context->poll_fds = calloc(OTHER_POLL_FDS, sizeof(*context->poll_fds));
	if (!context->poll_fds)
		return -ENOMEM;
	container->events = events_open();
	if (container->events < 0)
		return container->events;
	r = pending_init(&container->pending, container->events, journal->header);
	if (r < 0)
		return r;
	r = bindings_init(&context->published.bindings, context->published.policy,
			  &journal->bindings, container->flags & B4NS_TRAP_CORE);
	if (r < 0)
		return r;
	r = b4ns_switch_new(&container->sw, container->flags);
	if (r < 0)
		return r;
	/* Nothing is left of the epoll_create calls that a predecessor answered. */
	container->sw->known_sets.unreliable |= journal->header->has_had_context;
	r = fdtable_new_in(&container->sockets.table, &journal->sockets, release_socket_state);
	if (r < 0)
		return r;
	return recover_socket_states(container);
}

/* A filter may lack B4NS_TRAP_NAMES: the program then only sees its sockets' real addresses. */
static int check_traps(unsigned needed, unsigned flags, struct b4ns_error *error)
{
	unsigned missing = needed & ~flags & (B4NS_TRAP_UNIX | B4NS_TRAP_UDP);

	if (!missing)
		return 0;
	return error_set(error, -EINVAL,
			 "the container's seccomp filter lacks the traps that %s needs: "
			 "make its profile again for this policy, and restart it",
			 missing & B4NS_TRAP_UNIX ? "unix:PATH" : "the udp setting");
}

static int check_relay(const struct b4ns_policy *policy, unsigned flags, struct b4ns_error *error)
{
	if (flags & B4NS_RELAYED)
		return 0;
	for (size_t i = 0; i < policy_publish_count(policy); i++)
		if (publish_is_relayed(policy, &policy->publishes[i]))
			return error_set(error, -EINVAL,
					 "cannot publish %u/udp without the udp setting, as "
					 "nothing relays it: use b4ns_server_start",
					 policy->publishes[i].host.port);
	return 0;
}

/* Why the container could bypass egress rules, or NULL. */
static const char *find_bypass(const struct container *container)
{
	if (container->netns.is_hosts)
		return "the container has no network namespace of its own: give it one";
	if (!(container->flags & B4NS_TRAP_CORE))
		return "the container's seccomp profile is not b4ns's, and leaves ways past them "
		       "open: use b4ns's profile";
	if (container->has_udp)
		return "the container has UDP sockets of the host: restart it without UDP";
	if (container->journal->may_bypass_firewall)
		return "the container may have a socket that passes them: restart it";
	return NULL;
}

static int check_enforceable(const struct container *container, const struct b4ns_policy *rules,
			     struct b4ns_error *error)
{
	const char *bypass = b4ns_policy_restricts(rules) ? find_bypass(container) : NULL;

	if (b4ns_policy_has_names(rules) && !(container->flags & B4NS_SEES_LOOKUPS))
		bypass = "some are by name, and nothing sees the container's lookups: use "
			 "b4ns_server_start";
	if (!bypass)
		return 0;
	return error_set(error, -EINVAL, "the egress rules would not hold, as %s", bypass);
}

/* Whether the host has the paths and the addresses that the rules name. */
static int check_against_host(const struct b4ns_context *context, const struct b4ns_policy *rules,
			      struct b4ns_error *error)
{
	/*
	 * What the host has lost since the rules were accepted fails only the calls that need it.
	 */
	if (context->restores_rules)
		return 0;

	int r = policy_check_links(rules, context->published.policy, error);
	if (r < 0)
		return r;
	return ports_check_outbound(rules, error);
}

int b4ns_context_set_rules(struct b4ns_context *context, const struct b4ns_policy *rules,
			   struct b4ns_error *error)
{
	int r = check_traps(policy_route_traps(rules), context->container.flags, error);

	if (r < 0)
		return r;
	r = check_against_host(context, rules, error);
	if (r < 0)
		return r;
	r = check_enforceable(&context->container, rules, error);
	if (r < 0)
		return r;
	outbound_set_rules(&context->outbound, rules);
	context->restores_rules = false;
	context->journal->header->has_had_rules = true;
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
	/* A container that is running already is served on, whatever has changed on the host. */
	bool is_first = !journal->header->has_had_context;

	if (flags & ~(TRAPS_ALL | CONTEXT_PROMISES))
		return error_set(error, -EINVAL, "unknown flags %#x", flags);
	/* The journal's records point into the policy. */
	if (!is_first &&
	    (journal->header->flags != flags || journal->header->policy != (uintptr_t)policy))
		return error_set(error, -EINVAL,
				 "the journal was begun with other flags or another policy");

	int r = check_traps(b4ns_policy_traps(policy), flags, error);
	if (r < 0)
		return r;
	r = check_relay(policy, flags, error);
	if (r < 0)
		return r;
	if (policy->settings.needs_accept && policy_publish_count(policy) &&
	    !((flags & B4NS_TRAP_CORE) && (flags & B4NS_TRAP_ACCEPT)))
		return error_set(
			error, -EINVAL,
			"the container's seccomp filter does not trap accept, which a port "
			"needs that is forwarded or published twice: make its profile again "
			"with these settings, and restart it");
	r = is_first ? b4ns_policy_reserve(policy, error) : ports_reserve(policy, error);
	if (r < 0)
		return r;

	struct b4ns_context *made = malloc(sizeof(*made));
	if (!made)
		return error_set(error, -ENOMEM, "out of memory");
	init(made, policy, journal, flags);
	r = open_parts(made);
	if (r < 0)
		cannot_serve(journal->pid, r, error);
	else if (is_first)
		r = check_enforceable(&made->container, policy, error);
	if (r < 0) {
		b4ns_context_free(made);
		return r;
	}
	journal->header->flags = flags;
	journal->header->policy = (uintptr_t)policy;
	/* Last, as this process may die between any two stores. */
	__atomic_store_n(&journal->header->has_had_context, true, __ATOMIC_RELEASE);
	*context = made;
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
	if (r < 0) {
		b4ns_journal_free(journal);
		return r;
	}
	(*context)->owns_journal = true;
	return 0;
}

void b4ns_context_free(struct b4ns_context *context)
{
	if (!context)
		return;

	struct container *container = &context->container;
	bool may_be_resumed = !context->owns_journal && !context->container_has_ended;

	inner_listeners_free(&context->published.inner_listeners);
	host_listeners_free(&context->published.host_listeners);
	waiting_free(&context->published.waiting);
	loopback_warning_free(&context->published.loopback_warning);
	pending_free(&container->pending);
	bindings_free(&context->published.bindings, may_be_resumed);
	nshelpers_stop(&container->nshelpers);
	blocked_jobs_free(&container->nshelpers.blocked);
	b4ns_fdtable_free(container->sockets.table);
	b4ns_switch_free(container->sw);
	netns_close(&container->netns);
	close_fd(&container->events);
	outbound_free(&context->outbound);
	for (size_t i = 0; i < context->notify_count; i++)
		close(context->poll_fds[i].fd);
	free(context->poll_fds);
	close_fd(&context->public_fd);
	policy_release(context->published.policy);
	if (context->owns_journal)
		b4ns_journal_free(context->journal);
	free(context);
}
