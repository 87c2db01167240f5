/* SPDX-License-Identifier: MIT */
/* bind and listen: copy, find, decide, act. */
#include "cleanup.h"
#include "context.h"
#include "restart.h"
#include "sock.h"

static int bind_task(const int *fds, void *address, size_t length)
{
	return or_errno(bind(fds[0], address, length));
}

static int listen_task(const int *fds, void *backlog, size_t length)
{
	(void)length;
	return or_errno(listen(fds[0], *(int *)backlog));
}

/* For a socket that is not the host's. A low port is the caller's privilege to have, not ours. */
static int bind_in_place(const struct call *call)
{
	uint16_t port = ntohs(call->address.in.sin_port); /* at the same offset in both families */
	bool own = call->place == PLACE_OWN;
	struct socket_state *state = NULL;
	int r = own && call->tcp ? call_track(call, call->sock, &state) : 0;

	if (r < 0)
		return r;
	if (port && !(own && netns_port_is_unprivileged(&call->context->netns, port)))
		r = call_address_as_caller(call, bind_task);
	else
		r = or_errno(bind(call->sock, &call->address.any, call->address.length));
	if (r == 0 && state) {
		state->has_local = sock_local(call->sock, &state->local) == 0;
		state->any_port = port == 0;
	}
	return r;
}

static bool requested_address(const struct call *call, struct address *local)
{
	struct raw_address raw = call->address;

	/* The kernel takes this for AF_INET, as old programs expect. */
	if (raw.any.sa_family == AF_UNSPEC && call->domain == AF_INET && !raw.in.sin_addr.s_addr)
		raw.any.sa_family = AF_INET;
	return address_from_raw(local, &raw, call->domain);
}

/* The old socket is bound first, so that the kernel judges the address and the caller. */
static int bind_before_publishing(const struct call *call, const struct address *wanted)
{
	struct socket_state *state;
	int r = call_track(call, call->sock, &state);

	if (r < 0 || (state->half_published && address_equal(&state->local, wanted) &&
		      sock_is_closed(call->sock)))
		return r;
	r = bind_in_place(call);
	state->half_published |= r == 0;
	return r;
}

static bool has_port(const struct call *call)
{
	const struct socket_state *state = b4ns_fdtable_find(call->context->sockets, call->sock);

	return call->local.port && ((state && state->has_local) || !sock_is_closed(call->sock));
}

static int publish(struct call *call, const struct binding *binding, const struct address *to)
{
	struct bindings *bindings = &call->context->bindings;
	int r = bindings_claim(bindings, binding->rule);

	if (r == -EADDRINUSE)
		context_log(call->context, LOG_WARNING,
			    "cannot publish %s: another container has it", address_format(to).text);
	if (r < 0)
		return r;

	cleanup_close int host = call_new_host_socket(call);
	if (host < 0)
		return host;
	r = bind_before_publishing(call, &binding->local);
	/* A clash is the last thing that it checks, and bindings_check has passed our own doors. */
	if (r == 0 || (r == -EADDRINUSE && doors_hold(&call->context->doors, binding->local.port)))
		r = bindings_bind_host(bindings, host, call->domain, binding, to);
	if (r == 0)
		r = bindings_add(bindings, host, binding);
	if (r == 0)
		r = call_replace(call, take_fd(&host), PLACE_HOST, NULL);
	if (r == 0 && binding->listening)
		doors_open(call, binding);
	return r;
}

static int bind_published_port(struct call *call, const struct address *local)
{
	struct b4ns_context *context = call->context;
	struct binding binding = binding_describe(call->sock, local);
	const struct verdict verdict = policy_bind(context->policy, local, binding.v6only);

	context_log(context, LOG_DEBUG, "thread %u: bind to %s %s (%s)", call->request.pid,
		    address_format(local).text,
		    verdict.kind == VERDICT_HOST ? "goes to the host" : "stays inside",
		    verdict.reason);
	binding.rule = verdict.publish;
	binding.listening = !(context->flags & B4NS_TRAP_CORE); /* we would not be told */

	int r = bindings_check(&context->bindings, &binding);
	doors_prune(context);
	if (r < 0)
		return has_port(call) ? -EINVAL : r;
	if (verdict.kind == VERDICT_HOST)
		return publish(call, &binding, &verdict.to);
	r = bind_in_place(call);
	return r < 0 ? r : bindings_add(&context->bindings, call->sock, &binding);
}

/*
 * A host socket is never bound again. An idle one makes way for a socket
 * inside, which takes the call; one that is in use gets the kernel's errno.
 */
static int leave_host(struct call *call, bool idle)
{
	if (!call->tcp)
		return -EACCES;
	return idle ? call_bring_inside(call) : -EINVAL;
}

int handle_bind(struct call *call)
{
	struct address local;
	int r = call_load(call);

	if (r < 0)
		return r;
	if (!call->inet && call_may_continue(call))
		return CALL_CONTINUE;
	if (restart_is_repeat(call))
		return 0;
	if (!call->inet)
		return call_address_as_caller(call, bind_task);
	if (call->place == PLACE_HOST) {
		r = leave_host(call, sock_is_closed(call->sock) &&
					     !bindings_find(&call->context->bindings, call->sock));
		if (r < 0)
			return r;
	}
	if (call->place == PLACE_OWN && call->tcp && requested_address(call, &local) &&
	    policy_publishes(call->context->policy, local.port))
		return bind_published_port(call, &local);
	return bind_in_place(call);
}

static int listen_bound(struct call *call, struct binding *binding, int backlog)
{
	int r = binding->listening ? 0 : bindings_check(&call->context->bindings, binding);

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
	if (!call->inet)
		return call_may_continue(call)
			       ? CALL_CONTINUE
			       : call_as_caller(call,
						(struct deputy_job){ listen_task, .data = &backlog,
								     .length = sizeof(backlog) });

	/*
	 * Only our own record proves a published bind. An accepted socket reports
	 * that port after a disconnect too, but would listen on a random one.
	 */
	struct binding *binding = bindings_find(&call->context->bindings, call->sock);
	if (binding)
		return listen_bound(call, binding, backlog);
	if (call->place == PLACE_HOST) {
		/* A listener that the container inherited. It could stop meanwhile, so no call. */
		if (sock_get(call->sock, SOL_SOCKET, SO_ACCEPTCONN) > 0)
			return 0;
		r = leave_host(call, sock_is_unconnected(call->sock));
	}
	return r < 0 ? r : or_errno(listen(call->sock, backlog));
}
