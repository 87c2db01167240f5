/* SPDX-License-Identifier: MIT */
/* bind and listen: copy, find, decide, act. */
#include "api/context.h"
#include "base/cleanup.h"
#include "base/sock.h"
#include "decision/runtime_service.h"
#include "protocols/emulated_tcp.h"
#include "protocols/udp.h"
#include "request/restart.h"

#define MANY_BINDINGS 64

static int bind_task(const int *fds, void *address, size_t length)
{
	return or_errno(bind(fds[0], address, length));
}

static int listen_task(const int *fds, void *backlog, size_t length)
{
	(void)length;
	return or_errno(listen(fds[0], *(int *)backlog));
}

static bool requested_address(const struct call *call, struct address *local)
{
	struct raw_address raw = call->address;

	/* The kernel takes this for AF_INET, as old programs expect. */
	if (raw.any.sa_family == AF_UNSPEC && call->domain == AF_INET && !raw.in.sin_addr.s_addr)
		raw.any.sa_family = AF_INET;
	return address_from_raw(local, &raw, call->domain);
}

static uint16_t requested_port(const struct call *call)
{
	return ntohs(call->address.in.sin_port); /* at the same offset in both families */
}

static bool runtime_holds(const struct call *call, bool release)
{
	struct address local;

	return call->place == PLACE_OWN && requested_address(call, &local) &&
	       context_runtime_holds(call->context, &local, call->type, release);
}

/* For a socket that is not the host's. A low port is the caller's privilege to have, not ours. */
static int bind_as_permitted(const struct call *call, int sock)
{
	uint16_t port = requested_port(call);
	bool own = call->place == PLACE_OWN;

	if (port && !(own && netns_port_is_unprivileged(&call->context->netns, port)))
		return call_address_job(
			call,
			(struct nshelper_job){ .task = bind_task, .fds = &sock, .fd_count = 1 });
	return or_errno(bind(sock, &call->address.any, call->address.length));
}

static int try_in_place(const struct call *call)
{
	bool own = call->place == PLACE_OWN;
	struct socket_state *state = NULL;
	int r = own && (call->tcp || call->udp) ? call_track(call, call->sock, &state) : 0;

	if (r < 0)
		return r;
	r = bind_as_permitted(call, call->sock);
	if (r == 0 && state) {
		state->has_local = sock_local(call->sock, &state->local) == 0;
		state->any_port = requested_port(call) == 0;
	}
	return r;
}

static int bind_in_place(const struct call *call)
{
	int r = try_in_place(call);

	return r == -EADDRINUSE && runtime_holds(call, true) ? try_in_place(call) : r;
}

static bool has_port(const struct call *call)
{
	const struct socket_state *state = call_state(call);

	return call->local.port && ((state && state->has_local) || !sock_is_closed(call->sock));
}

/* Only a bind tells whether a failed connect has released the port. As a rule it gives EINVAL. */
static int try_again_in_place(const struct call *call, const struct address *wanted)
{
	struct socket_state *state;
	int r = call_track(call, call->sock, &state);

	if (r < 0 || (state->half_published && address_equal(&state->local, wanted) &&
		      (call->udp || sock_is_closed(call->sock))))
		return r;
	r = try_in_place(call);
	state->half_published |= r == 0;
	return r;
}

/* A bind cannot be undone, and the program keeps its socket if the host's bind fails. */
static int try_on_scratch(const struct call *call)
{
	const struct socket_state *state = call_state(call);
	cleanup_close int scratch = netns_new_socket(call, call->domain, call->type, 0);

	if (scratch < 0)
		return scratch;

	int r = sockopts_replay(state ? &state->options : NULL, call->domain, call->sock, scratch,
				NULL);
	return r < 0 ? r : bind_as_permitted(call, scratch);
}

/* Has the kernel judge the address and the caller, in the container's own network. */
static int check_inside(const struct call *call, const struct address *wanted)
{
	int r = has_port(call) ? try_again_in_place(call, wanted) : try_on_scratch(call);

	/* A clash is the last thing that it checks, and bindings_check has passed our own doors. */
	if (r == -EADDRINUSE && ((call->tcp && doors_hold(&call->context->doors, wanted->port)) ||
				 runtime_holds(call, false)))
		return 0;
	return r;
}

/*
 * A sweep reads every binding, and the dead only ever add clashes. So among many
 * it waits for a clash, unless it matters whether the rule is still in use.
 */
static int check_clash(struct b4ns_context *context, const struct binding *binding)
{
	const struct bindings *bindings = &context->bindings;
	const struct publish *rule = binding->rule;

	if (fdtable_count(bindings->table) > MANY_BINDINGS && rule && !rule->path &&
	    !(rule->udp && bindings_use(bindings, rule)) && bindings_check(bindings, binding) == 0)
		return 0;
	return context_sweep_bindings(context) ?: bindings_check(bindings, binding);
}

static int add_binding(const struct call *call, int sock, const struct binding *binding)
{
	int r = bindings_add(&call->context->bindings, sock, binding);

	return r == -ENOBUFS
		       ? context_at_limit(call->context, BINDINGS_MAX, "sockets on published ports")
		       : r;
}

/* The record comes first, since it can be taken back and the bind cannot. */
static int bind_unpublished(const struct call *call, const struct binding *binding)
{
	const struct bindings *bindings = &call->context->bindings;
	bool known = bindings_find(bindings, call->sock);
	int r = known ? 0 : add_binding(call, call->sock, binding);

	if (r < 0)
		return r;
	r = bind_in_place(call);
	if (r < 0 && !known)
		b4ns_fdtable_forget(bindings->table, bindings_find(bindings, call->sock));
	return r == 0 && known ? add_binding(call, call->sock, binding) : r;
}

static int publish(struct call *call, struct binding *binding, const struct verdict *verdict)
{
	struct bindings *bindings = &call->context->bindings;
	int domain = verdict->path ? AF_UNIX : call->domain;
	int r = bindings_claim(bindings, binding->rule);

	if (r == -EADDRINUSE)
		context_log(call->context, LOG_WARNING, "cannot publish %s: another %s has it",
			    verdict->path ?: address_format(&verdict->to).text,
			    call->udp ? "program" : "container");
	if (r < 0)
		return r;

	cleanup_close int host = call_new_host_socket(call, domain);
	r = host < 0 ? host : check_inside(call, &binding->local);
	if (r == 0 && call->udp)
		r = udp_confine_published(call, host, binding->rule);
	if (r == 0)
		r = bindings_bind_host(bindings, host, domain, binding, &verdict->to);
	if (r == 0)
		r = add_binding(call, host, binding);
	if (r == 0)
		r = call_replace(call, take_fd(&host), domain, PLACE_HOST, NULL);
	if (r == 0 && binding->listening)
		doors_open(call, binding);
	return r;
}

static int bind_published_port(struct call *call, const struct address *local)
{
	struct b4ns_context *context = call->context;
	struct binding binding = binding_describe(call->sock, local, call->udp);
	bool closed = false;
	int r = context->policy->defaults.publishes
			? context_is_closed(context, call->type, &closed)
			: 0;

	if (r < 0)
		return r;

	struct verdict verdict =
		policy_bind(context->policy, local, binding.v6only, call->udp, closed);

	binding.rule = verdict.publish;
	binding.listening =
		call->tcp && !(context->flags & B4NS_TRAP_CORE); /* we would not be told */
	r = check_clash(context, &binding);
	if (r < 0)
		return has_port(call) ? -EINVAL : r;
	if (verdict.path && bindings_use(&context->bindings, binding.rule)) {
		verdict = (struct verdict){ VERDICT_INSIDE,
					    .reason = "an earlier bind has the path" };
		binding.rule = NULL;
	}
	tally_log(call, local, &verdict);
	r = binding.rule ? publish(call, &binding, &verdict) : bind_unpublished(call, &binding);
	tally_count(call, &verdict, r);
	return r;
}

/*
 * A stream socket of the host is never bound again. An idle one makes way for a
 * socket inside, which takes the call; one that is in use gets the kernel's errno.
 */
static int leave_host(struct call *call, bool (*is_idle)(int sock))
{
	if (!call->tcp && !call_has_stand_in(call))
		return -EACCES;
	return (call->tcp ? is_idle(call->sock) : !stand_in_is_busy(call->sock)) &&
			       !bindings_find(&call->context->bindings, call->sock)
		       ? call_bring_inside(call)
		       : -EINVAL;
}

static int resume_stalled(struct call *call)
{
	int r = call_address_as_caller(call, bind_task);

	return r == NSHELPER_BLOCKED ? CALL_HELD : r;
}

static int bind_as_caller(const struct call *call)
{
	int r = call_address_as_caller(call, bind_task);

	return r == NSHELPER_BLOCKED ? call_hold_stalled(call, resume_stalled) : r;
}

int handle_bind(struct call *call)
{
	static const struct verdict unpublished = { VERDICT_INSIDE, .reason = "not published" };
	struct address local;
	int r = call_load(call);

	if (r < 0)
		return r;

	bool ours = call->inet || call_has_stand_in(call);
	if (!ours && call_may_continue(call))
		return CALL_CONTINUE;
	if (restart_is_repeat(call))
		return 0;
	if (!ours)
		return bind_as_caller(call);
	runtime_service_note_bind(call);
	if (call->place == PLACE_HOST)
		r = call->udp ? udp_bind_outbound(call,
						  requested_address(call, &local) ? &local : NULL)
			      : leave_host(call, sock_is_closed);
	if (r < 0 || call->place == PLACE_HOST)
		return r;
	if (call->place != PLACE_OWN || !(call->tcp || call->udp) ||
	    !requested_address(call, &local))
		return bind_in_place(call);
	if (policy_publishes(call->context->policy, local.port, call->udp))
		return bind_published_port(call, &local);
	tally_log(call, &local, &unpublished);
	r = bind_in_place(call);
	tally_count(call, &unpublished, r);
	return r;
}

static int listen_bound(struct call *call, struct binding *binding, int backlog)
{
	int r = binding->listening ? 0 : check_clash(call->context, binding);

	/* Between two workers, another container can take a port that nobody listens on yet. */
	if (r == 0 && binding->rule)
		r = bindings_claim(&call->context->bindings, binding->rule);
	if (r == 0)
		r = binding->rule ? bindings_listen_host(call->sock, binding, backlog)
				  : or_errno(listen(call->sock, backlog));
	binding->listening |= r == 0;
	if (r == 0 && binding->rule)
		doors_open(call, binding);
	return r;
}

int handle_listen(struct call *call)
{
	int backlog = (int)call->args[1];
	int r = call_take(call);

	if (r < 0)
		return r;
	/* Whoever listens on a Unix socket is whom its clients see in SO_PEERCRED. */
	if (!call->inet && !call_has_stand_in(call))
		return call_may_continue(call)
			       ? CALL_CONTINUE
			       : call_as_caller(
					 call, (struct nshelper_job){ listen_task, .data = &backlog,
								      .length = sizeof(backlog) });

	/*
	 * Only our own record proves a published bind. An accepted socket reports
	 * that port after a disconnect too, but would listen on a random one.
	 */
	struct binding *binding = bindings_find(&call->context->bindings, call->sock);
	if (call->udp)
		return -EOPNOTSUPP;
	if (binding)
		return listen_bound(call, binding, backlog);
	if (call->place == PLACE_HOST) {
		/* A listener that the container inherited. It could stop meanwhile, so no call. */
		if (sock_get(call->sock, SOL_SOCKET, SO_ACCEPTCONN) > 0)
			return 0;
		r = leave_host(call, sock_is_unconnected);
	}
	return r < 0 ? r : or_errno(listen(call->sock, backlog));
}
