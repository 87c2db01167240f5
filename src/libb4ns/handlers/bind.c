/* SPDX-License-Identifier: MIT */
/* bind: copy the address, take the socket, ask the policy, and bind inside or on the host. */
#include "base/cleanup.h"
#include "decision/guess.h"
#include "decision/runtime_service.h"
#include "handlers.h"
#include "protocols/host_address.h"
#include "protocols/non_ip.h"
#include "protocols/other_ip.h"
#include "publish/bind_inside.h"
#include "publish/published.h"
#include "request/replace.h"
#include "request/restart.h"
#include "socket_ops.h"

/*
 * A socket that stays inside, on a port that is published for other addresses. Its binding is
 * recorded first, since that can be undone and the bind cannot.
 */
static int bind_inside_with_binding(const struct call *call, const struct binding *binding)
{
	bool had_binding = published_find(call);
	int r = had_binding ? 0 : published_add(call, call->sock, binding);

	if (r < 0)
		return r;
	r = bind_inside(call);
	if (r < 0) {
		if (!had_binding)
			b4ns_fdtable_forget(call->container->published->bindings.table,
					    published_find(call));
		return r;
	}
	return had_binding ? published_add(call, call->sock, binding) : 0;
}

static int claim_port(const struct call *call, const struct verdict *verdict)
{
	int r = bindings_claim(&call->container->published->bindings, verdict->publish);

	if (r == -EADDRINUSE)
		container_log(call->container, LOG_WARNING, "cannot publish %s: another %s has it",
			      verdict->path ? verdict->path : address_format(&verdict->to).text,
			      verdict->publish->udp ? "program" : "container");
	return r;
}

static int bind_on_host(struct call *call, struct binding *binding, const struct verdict *verdict)
{
	struct published *published = call->container->published;
	enum socket_kind kind = verdict->path ? SOCKET_EMULATED_TCP : call->kind;
	int domain = verdict->path ? AF_UNIX : call->domain;

	int r = claim_port(call, verdict);
	if (r < 0)
		return r;

	cleanup_close int host = socket_ops[kind].new_published_socket(call, binding->rule);
	if (host < 0)
		return host;
	r = bind_check_inside(call, &binding->local);
	if (r < 0)
		return r;
	host_listeners_make_way(&published->host_listeners, binding);
	r = bindings_bind_host(&published->bindings, host, domain, binding, &verdict->to);
	if (r < 0)
		return r;
	r = published_add(call, host, binding);
	if (r < 0)
		return r;

	const struct replacement replacement = {
		.sock = take_fd(&host), .kind = kind, .netns = NETNS_HOST, .domain = domain
	};
	r = call_replace_socket(call, replacement);
	if (r == 0 && binding->listening)
		inner_listeners_open(&published->inner_listeners, call, binding);
	return r;
}

/* Why the host's end of the binding's rule is not to be had, or NULL. */
static const char *find_obstacle(const struct bindings *bindings, const struct binding *binding)
{
	if (!binding->rule)
		return NULL;
	if (binding->rule->path)
		return bindings_use(bindings, binding->rule) ? "an earlier bind has the path"
							     : NULL;
	return bindings_have_rival(bindings, binding) ? "an earlier bind has the host's port"
						      : NULL;
}

static int bind_published_port(struct call *call, const struct address *local)
{
	struct container *container = call->container;
	struct binding binding = binding_describe(call->sock, local, call->kind == SOCKET_UDP);
	struct verdict verdict;

	int r = decide_bind(call, &binding, &verdict);
	if (r < 0)
		return r;
	binding.rule = verdict.publish;
	/* A filter that is not ours does not trap listen, so assume that it follows. */
	binding.listening = call->kind == SOCKET_TCP && !(container->flags & B4NS_TRAP_CORE);

	r = published_check_conflict(container, &binding);
	if (r < 0)
		return bind_socket_has_port(call) ? -EINVAL : r;

	const char *obstacle = find_obstacle(&container->published->bindings, &binding);
	if (obstacle) {
		verdict = (struct verdict){ .kind = VERDICT_INSIDE, .reason = obstacle };
		binding.rule = NULL;
	}

	stats_log_bind(call, local, &verdict);
	r = binding.rule ? bind_on_host(call, &binding, &verdict) : 0;
	/*
	 * It has an option that a host socket cannot have, but a forwarder would reach it inside.
	 */
	if (r == -EOPNOTSUPP && binding.rule->forwards)
		binding.rule = NULL;
	if (!binding.rule)
		r = bind_inside_with_binding(call, &binding);
	host_listeners_update(container, local->port);
	stats_count(call, &verdict, r);
	if (r == 0)
		loopback_warning_note(container, local, binding.udp, binding.network_is_closed);
	return r;
}

static int bind_unpublished_port(const struct call *call, const struct address *local)
{
	static const struct verdict verdict = { .kind = VERDICT_INSIDE, .reason = "not published" };

	stats_log_bind(call, local, &verdict);

	int r = bind_inside(call);
	stats_count(call, &verdict, r);
	return r;
}

static int bind_ip_socket(struct call *call)
{
	struct address local;

	if (call->netns == NETNS_HOST) {
		int r = socket_ops[call->kind].bind_host_socket(call);
		/* Go on only if the socket has been moved inside. */
		if (r < 0 || call->netns == NETNS_HOST)
			return r;
	}
	if (call->netns == NETNS_OTHER || !bind_read_address(call, &local))
		return bind_inside(call);
	if (!call_has_switchable_socket(call))
		return stats_note_sender(call, other_ip_bind(call, &local));
	if (policy_publishes(call->container->published->policy, local.port,
			     call->kind == SOCKET_UDP))
		return bind_published_port(call, &local);
	return bind_unpublished_port(call, &local);
}

int handle_bind(struct call *call)
{
	int r = call_take_socket_and_address(call);

	if (r < 0)
		return r;
	if (call->kind == SOCKET_NON_IP)
		return non_ip_bind(call);
	if (restart_is_repeat(call))
		return 0;
	runtime_service_note_bind(call);
	if (call->kind == SOCKET_TCP)
		guess_learn(call, false);
	return host_address_bind(call, bind_ip_socket);
}
