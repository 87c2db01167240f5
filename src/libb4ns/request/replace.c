/* SPDX-License-Identifier: MIT */
/* Moving a call's socket to the host, and back inside. */
#include "api/context.h"
#include "base/cleanup.h"
#include "base/sock.h"
#include "protocols/emulated_tcp.h"
#include "protocols/udp.h"
#include "sockopts/sockopts.h"
#include "switch/switch.h"

static int set_owner_task(const int *fds, void *owner, size_t length)
{
	(void)length;
	return or_errno(fcntl(fds[0], F_SETOWN_EX, owner));
}

static int set_owner_as_caller(void *call, int sock, const struct f_owner_ex *owner)
{
	return call_as_caller(
		call, (struct nshelper_job){ set_owner_task, &sock, 1, owner, sizeof(*owner) });
}

/*
 * As a rule the socket goes in before it is used. If a signal then restarts the
 * call, it finds this socket, and the server sees one connection and not two.
 * Where no signal can, the handshake starts first and runs while the socket goes
 * in, unless its SIGIO could come before it, or a failure would lead to another target.
 */
static bool may_dial_first(const struct call *call, const struct switch_op *swap)
{
	return (call->context->flags & B4NS_TRAP_KILLABLE) && !(swap->old_info.flags & O_ASYNC) &&
	       !call->round.left;
}

int call_replace(struct call *call, int replacement, int domain, enum place place,
		 call_dialer *then)
{
	struct switch_op swap = { .notify = call->notify,
				  .id = call->request.id,
				  .thread = call->thread,
				  .number = (int)call->args[0],
				  .old = call->sock,
				  .new = replacement,
				  .new_flags = place == PLACE_HOST ? O_NONBLOCK : 0,
				  .extra_flags = then ? O_NONBLOCK : 0,
				  .set_owner = set_owner_as_caller,
				  .data = call };
	int r = switch_prepare(call->context->sw, &swap);
	bool dial_first = then && may_dial_first(call, &swap);

	if (r == 0 && !dial_first)
		r = switch_install(&swap);
	if (r < 0) {
		close(replacement);
		return r;
	}
	call->sock = replacement;
	call->domain = domain;
	call->inet = domain != AF_UNIX;
	call->tcp = call->inet && !call->udp;
	call->place = place;
	if (place == PLACE_OWN)
		sock_local(call->sock, &call->local);

	int result = then ? then(call, !(swap.old_info.flags & O_NONBLOCK)) : 0;
	r = dial_first ? switch_install(&swap) : 0;
	if (r < 0) {
		/* The program has no host socket, whatever became of this one. */
		close(swap.old);
		call->place = PLACE_OTHER;
		return r;
	}
	r = switch_finish(call->context->sw, &swap);
	/* An interrupted call gets no reply, but its restart must know what this one did. */
	return r < 0 && r != -ENOENT ? r : result;
}

static int copy_record(const struct call *call, const struct socket_state *old,
		       struct socket_state *state)
{
	if (!old)
		return 0;
	return context_add_secrets(call->context, old->options.write_only_count)
		       ?: sockopts_copy(&old->options, &state->options);
}

/* A TCP socket is replaced again if a connect fails and the next one cannot use it. */
static bool needs_record(const struct call *call, const struct b4ns_sockopts *options)
{
	return options && (call->udp || call->round.left || sockopts_must_be_kept(options));
}

/* Gives `sock` the options of the call's socket, and their record where it will need one. */
static int carry_options(const struct call *call, int sock, int domain, enum place place)
{
	struct b4ns_error error;
	const struct socket_state *old = call_state(call);
	const struct b4ns_sockopts *options = old ? &old->options : NULL;
	struct socket_state *state = NULL;
	int r = sockopts_replay(options, domain == AF_UNIX ? domain : call->shown, call->sock, sock,
				&error);

	if (r < 0)
		context_log(call->context, LOG_WARNING, "thread %u gets no host socket: %s",
			    call->request.pid, error.message);
	else if (domain == AF_UNIX)
		r = stand_in_new(call, sock, &state);
	else if (domain != call->shown || needs_record(call, options))
		r = call_track(call, sock, &state);
	if (r == 0 && call->udp)
		r = udp_copy_options(call->sock, sock, place);
	if (r < 0 || !state)
		return r;
	state->shown = domain == call->shown ? 0 : call->shown;
	call->context->disguises |= state->shown;
	return copy_record(call, old, state);
}

int call_new_host_socket(const struct call *call, int domain)
{
	/* Plain TCP for MPTCP too: a peer can steer its subflows. */
	int type = call->type | SOCK_NONBLOCK | SOCK_CLOEXEC;
	cleanup_close int sock = domain == AF_UNIX ? netns_new_socket(call, domain, type, 0)
						   : or_errno(socket(domain, type, 0));
	int r = sock < 0 ? sock : carry_options(call, sock, domain, PLACE_HOST);

	return r < 0 ? r : take_fd(&sock);
}

/* Binds as the program had bound the host socket. It was allowed that once, so no namespace helper.
 */
static int bind_again(const struct call *call, int sock, struct socket_state *state)
{
	struct binding *binding = bindings_find(&call->context->bindings, call->sock);
	const struct socket_state *old = call_state(call);

	if (!binding && (!old || !old->has_local || (old->any_port && ip_is_any(&old->local.ip))))
		return 0;
	if (binding) {
		/*
		 * An idle socket does not listen, whatever we assumed, and its door has the port.
		 */
		binding->listening = false;
		doors_prune(call->context);
		sock_set(sock, SOL_SOCKET, SO_REUSEADDR, binding->reuse_address);
	}
	state->local = binding ? binding->local : old->local;
	state->has_local = true;
	return sock_bind(sock, &state->local, call->shown);
}

/* For a TCP socket or a stand-in, whose record, if it has one, is not the whole story. */
static int carry_all_options(const struct call *call, int sock, struct socket_state *state)
{
	const struct socket_state *old = call_state(call);
	int r = copy_record(call, old, state);

	if (r == 0 && old && old->stand_in)
		r = stand_in_apply(old->stand_in, sock);
	if (r < 0)
		return r;
	sockopts_record_all(&state->options, call->sock);
	return sockopts_replay(&state->options, call->inet ? call->shown : AF_UNIX, call->sock,
			       sock, NULL);
}

int call_bring_inside(struct call *call)
{
	cleanup_close int sock = netns_new_socket(call, call->shown, call->type, 0);
	struct socket_state *state = NULL;
	int r = sock < 0 ? sock : call_track(call, sock, &state);

	if (r == 0)
		r = call->udp ? carry_options(call, sock, call->shown, PLACE_OWN)
			      : carry_all_options(call, sock, state);
	if (r == 0)
		r = bind_again(call, sock, state);
	return r < 0 ? r : call_replace(call, take_fd(&sock), call->shown, PLACE_OWN, NULL);
}
