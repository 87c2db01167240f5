/* SPDX-License-Identifier: MIT */
/* connect: copy, find, decide, act. */
#include <fcntl.h>
#include <sys/ioctl.h>

#include "cleanup.h"
#include "context.h"
#include "sock.h"

/* Below it, a source port tells the peer that root is calling. */
#define FIRST_UNRESERVED_PORT 1024

/*
 * An address that TCP refuses with ENETUNREACH before it does anything. On a
 * socket that has a connection, or has just lost one, connect never looks at
 * its address, so this draws the kernel's own answer with no risk of dialling.
 */
static struct raw_address nowhere(int domain)
{
	struct address multicast = { ip_from_v4(htonl(INADDR_ALLHOSTS_GROUP)), 9 };

	if (domain == AF_INET6)
		multicast.ip = (struct in6_addr){ .s6_addr = { 0xff, 0x01, [15] = 1 } };
	return address_to_raw(&multicast, domain);
}

static int connect_task(const int *fds, void *address, size_t length)
{
	return or_errno(connect(fds[0], address, length));
}

/*
 * Returns whether the program expects to wait. If so, the socket is made
 * non-blocking until the end of `attempt`: no longer, since the program shares the flag.
 */
static bool stop_blocking(const struct call *call)
{
	bool can_wait = call->type == SOCK_STREAM || call->type == SOCK_SEQPACKET;

	return can_wait && !(fcntl(call->sock, F_GETFL) & O_NONBLOCK) &&
	       ioctl(call->sock, FIONBIO, &(int){ 1 }) == 0;
}

static int attempt(const struct call *call, const struct raw_address *to, bool blocks)
{
	int r = call->inet ? or_errno(connect(call->sock, &to->any, to->length))
			   : call_address_as_caller(call, connect_task);

	/* A near peer has answered already, which saves a hold. */
	if (blocks && call->tcp && r == -EINPROGRESS) {
		const struct raw_address again = nowhere(call->domain);

		r = or_errno(connect(call->sock, &again.any, again.length));
		r = r == -EALREADY ? -EINPROGRESS : r;
	}
	if (blocks)
		ioctl(call->sock, FIONBIO, &(int){ 0 });
	return r;
}

/* Only a second connect moves a TCP socket from connecting to connected, or back to unconnected. */
static int resume_connecting(struct call *call)
{
	const struct raw_address again = nowhere(call->domain);
	int r = call->tcp ? attempt(call, &again, stop_blocking(call)) : -ENETUNREACH;

	if (r == -ENETUNREACH) {
		/* Another thread's shutdown leaves an unconnected socket with an error. */
		int error = sock_get(call->sock, SOL_SOCKET, SO_ERROR);

		return error > 0 ? -error : call->tcp ? r : error;
	}
	/* If another thread has made that second call, this one has succeeded with it. */
	return r == -EALREADY ? CALL_HELD : r == -EISCONN ? 0 : r;
}

/* Nothing signals that a Unix listener's backlog has room again. */
static int resume_queueing(struct call *call)
{
	int r = attempt(call, &call->address, stop_blocking(call));

	return r == -EAGAIN ? CALL_HELD : r;
}

static int attempt_or_hold(const struct call *call, const struct raw_address *to, bool blocks)
{
	int r = attempt(call, to, blocks);

	if (blocks && (r == -EINPROGRESS || r == -EALREADY))
		return call_hold(call, (struct hold_terms){ resume_connecting, true, r });
	if (blocks && r == -EAGAIN && call->domain == AF_UNIX)
		return call_hold(call, (struct hold_terms){ resume_queueing, false, r });
	return r;
}

static int dial(const struct call *call, const struct raw_address *to)
{
	return attempt_or_hold(call, to, stop_blocking(call));
}

/* Whether the TCP socket can start a connection. If not, *answer is the call's result. */
static bool is_idle(const struct call *call, int *answer)
{
	const struct raw_address again = nowhere(call->domain);
	bool untouched = sock_is_unconnected(call->sock);

	/* An "unreachable" or "prohibit" route has its own errno for that address. */
	*answer = dial(call, &again);
	return *answer == -ENETUNREACH ||
	       (untouched && (*answer == -EHOSTUNREACH || *answer == -EACCES));
}

struct plan {
	struct address asked;
	struct verdict verdict;
};

static void ask_for_shortcut(struct b4ns_context *context, const struct address *to,
			     struct own_network *own)
{
	const struct b4ns_endpoint dialled = address_to_endpoint(to);
	struct b4ns_endpoint host = { 0 };

	own->shortcut.kind = context->find_shortcut(context->shortcut_data, &dialled, &host);
	own->shortcut.to = address_from_endpoint(&host);
	if (ip_is_loopback(&own->shortcut.to.ip) &&
	    !sources_get(&context->sources, ip_is_v4(&to->ip)))
		own->shortcut.kind = B4NS_SHORTCUT_NONE;
}

static int decide(const struct call *call, struct plan *plan)
{
	struct b4ns_context *context = call->context;
	const struct publish *listener = NULL;
	struct own_network own = { 0 };

	plan->verdict = (struct verdict){ .kind = VERDICT_INSIDE };
	if (!address_from_raw(&plan->asked, &call->address, call->domain))
		return 0;
	if (ip_is_any(&plan->asked.ip))
		plan->asked.ip = ip_loopback(ip_is_v4(&plan->asked.ip));

	int r = context->netns.cookie ? addresses_get(&context->netns.addresses, &own) : 0;
	if (r < 0)
		return r;
	if (call->tcp && policy_is_local(&own, &plan->asked.ip)) {
		listener = bindings_listener(&context->bindings, &plan->asked);
		doors_prune(context); /* or the door of a listener that has closed would answer */
	} else if (call->tcp && context->find_shortcut) {
		ask_for_shortcut(context, &plan->asked, &own);
	}
	plan->verdict = policy_connect(context->policy, &own, listener, &plan->asked, call->domain);
	context_log(context, LOG_DEBUG, "thread %u: connect to %s %s (%s)", call->request.pid,
		    address_format(&plan->asked).text,
		    plan->verdict.kind == VERDICT_HOST ? "goes to the host" : "stays inside",
		    plan->verdict.reason);
	return 0;
}

/* Keeps the names that the program gave a host socket, where the kernel would report others. */
static int note_names(const struct call *call, int sock, const struct plan *plan,
		      const struct socket_state *bound)
{
	bool rerouted = !address_equal(&plan->asked, &plan->verdict.to);
	struct socket_state *state = b4ns_fdtable_find(call->context->sockets, sock);
	int r = !state && (rerouted || bound) ? call_track(call, sock, &state) : 0;

	if (state) {
		state->peer = plan->asked;
		state->has_peer = rerouted;
	}
	if (state && bound) {
		state->local = bound->local;
		state->any_port = bound->any_port;
		state->has_local = true;
	}
	return r;
}

static int dial_new_host(const struct call *call, bool blocks)
{
	return attempt_or_hold(call, &call->host_address, blocks);
}

static int bind_source(const struct call *call, int host, const struct plan *plan, uint16_t port)
{
	bool v4 = ip_is_v4(&plan->verdict.to.ip);
	struct address source = { ip_any(v4), port >= FIRST_UNRESERVED_PORT ? port : 0 };

	if (plan->verdict.needs_source) {
		const struct in6_addr *ip = sources_get(&call->context->sources, v4);

		if (!ip)
			return -EADDRNOTAVAIL;
		source.ip = *ip;
	}
	return source_bind(host, call->domain, &source);
}

static int from_inside(struct call *call, const struct plan *plan)
{
	const struct socket_state *state = b4ns_fdtable_find(call->context->sockets, call->sock);
	const struct address local =
		state && state->has_local ? state->local : (struct address){ 0 };
	bool to_v4 = ip_is_v4(&plan->asked.ip);
	int r;

	/* A socket without a port has never connected or listened. */
	if (call->local.port && !is_idle(call, &r))
		return r;
	/* The host socket will not have this source, so refuse what the kernel would for it. */
	if (ip_is_v4(&local.ip) && !to_v4)
		return -EAFNOSUPPORT;
	if (!ip_is_v4(&local.ip) && !ip_is_any(&local.ip) && to_v4)
		return -ENETUNREACH;
	if (ip_is_loopback(&local.ip) && !plan->verdict.publish)
		return -EINVAL;

	cleanup_close int host = call_new_host_socket(call);
	if (host == -EOPNOTSUPP)
		return dial(call, &call->address);
	if (host < 0)
		return host;

	r = bind_source(call, host, plan, local.port);
	if (r == 0)
		r = note_names(call, host, plan, local.port ? state : NULL);
	return r < 0 ? r : call_replace(call, take_fd(&host), PLACE_HOST, dial_new_host);
}

/*
 * A host socket dials again only if it would arrive as from anywhere else. One
 * that was accepted on 127.0.0.1 keeps that source address, which servers trust.
 */
static bool may_redial(const struct call *call, const struct plan *plan)
{
	struct address local;

	return plan->verdict.kind == VERDICT_HOST && !plan->verdict.needs_source &&
	       sock_local(call->sock, &local) == 0 && !ip_is_loopback(&local.ip) &&
	       !bindings_find(&call->context->bindings, call->sock);
}

int handle_connect(struct call *call)
{
	struct plan plan;
	int r = call_load(call);

	if (r < 0)
		return r;
	if (!call->inet)
		return call_may_continue(call) ? CALL_CONTINUE : dial(call, &call->address);
	/* AF_UNSPEC only disconnects, and less than a family is refused first of all. */
	if (call->place == PLACE_OTHER || (call->place == PLACE_OWN && !call->tcp) ||
	    call->address.any.sa_family == AF_UNSPEC || call->address.length < sizeof(sa_family_t))
		return dial(call, &call->address);

	r = decide(call, &plan);
	if (r < 0)
		return r;
	call->host_address = address_to_raw(&plan.verdict.to, call->domain);
	if (call->place == PLACE_HOST) {
		if (!call->tcp)
			return plan.verdict.kind == VERDICT_HOST ? dial(call, &call->host_address)
								 : -EACCES;
		if (!is_idle(call, &r))
			return r;
		if (may_redial(call, &plan))
			r = note_names(call, call->sock, &plan, NULL);
		else
			r = call_bring_inside(call);
		if (r < 0 || call->place == PLACE_HOST)
			return r < 0 ? r : dial(call, &call->host_address);
	}
	return plan.verdict.kind == VERDICT_HOST ? from_inside(call, &plan)
						 : dial(call, &call->address);
}
