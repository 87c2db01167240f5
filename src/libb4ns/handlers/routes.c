/* SPDX-License-Identifier: MIT */
/*
 * Changing between real and emulated TCP, and failover.
 *
 * A route's targets take turns. If one refuses, the same connect goes on to the next. A
 * non-blocking connect waits briefly to learn of a refusal, since the program would take an
 * error after EINPROGRESS as final. The progress is kept in the socket's record, because the
 * call is handled from the start after each wait, and after a signal.
 */
#include "routes.h"

#include <sys/epoll.h>

#include "base/cleanup.h"
#include "base/sock.h"
#include "decision/guess.h"
#include "protocols/emulated_tcp.h"
#include "protocols/tcp.h"

/* How long a non-blocking connect may wait, for all targets together. */
#define FAILOVER_TIMEOUT (50 * NSEC_PER_MSEC)

/* Whether another target might do better. */
static bool is_refusal(int result)
{
	static const int refusals[] = { ECONNREFUSED, EHOSTUNREACH, ENETUNREACH,  ETIMEDOUT,
					EACCES,	      EAGAIN,	    EAFNOSUPPORT, EADDRNOTAVAIL };

	for (size_t i = 0; i < ARRAY_SIZE(refusals); i++)
		if (result == -refusals[i])
			return true;
	return false;
}

/* Returns the result. Once the program has one, its next connect starts afresh. */
static int end_failover(const struct call *call, int result)
{
	struct socket_state *state = result == CALL_PENDING ? NULL : call_socket_state(call);

	if (state)
		state->failover.targets_left = 0;
	return result;
}

static int resume_or_fail_over(struct call *call)
{
	int r = tcp_resume_connect(call);

	if (is_refusal(r)) {
		call->resumed_cookie = sock_cookie(call->sock);
		return CALL_AGAIN;
	}
	/* The connect has finished, but a non-blocking TCP connect always returns EINPROGRESS. */
	if (r == 0 && !sock_blocks(call->sock))
		r = -EINPROGRESS;
	return end_failover(call, r);
}

/* tcp_start_connect, for a target that is not the last. */
static int start_and_await_refusal(const struct call *call, const struct raw_address *to,
				   bool blocking)
{
	int r = or_errno(connect(call->sock, &to->any, to->length));

	if (r == -EINPROGRESS)
		r = tcp_poll_connect(call);
	call_restore_blocking(call, blocking);
	if (r == 0 && !blocking)
		r = -EINPROGRESS;
	if (r != -EINPROGRESS && r != -EALREADY)
		return r;

	const struct socket_state *state = call_socket_state(call);
	if (!blocking && (!state || sock_has_peer(call->sock)))
		return r;

	uint64_t deadline = blocking ? 0 : state->failover.deadline;
	return call_wait(call, (struct wait_spec){ .resume = resume_or_fail_over,
						   .events = EPOLLOUT,
						   .timeout_result = -EINPROGRESS,
						   .deadline = deadline });
}

static connect_step *tcp_step_for(const struct decision *decision)
{
	return decision_has_fallback(decision) ? start_and_await_refusal : tcp_start_connect;
}

/* If not, *result is the result of the connect that the socket has made or is making. */
static bool is_idle(const struct call *call, const struct decision *decision, int *result)
{
	if (call->kind == SOCKET_TCP)
		return tcp_is_idle(call, decision, tcp_step_for(decision), result);
	*result = -EISCONN;
	return !emulated_tcp_is_busy(call->sock);
}

static int connect_idle(struct call *call, const struct decision *decision)
{
	bool to_path = decision->verdict.kind == VERDICT_UNIX;
	int r = 0;

	if (decision->verdict.kind == VERDICT_REFUSE)
		return -EACCES;
	/* Either kind of socket is made from a TCP socket inside. */
	if (call->kind == SOCKET_EMULATED_TCP)
		r = emulated_tcp_move_inside(call);
	else if (to_path && call->netns == NETNS_HOST)
		r = tcp_move_inside(call);
	if (r < 0)
		return r;
	if (!to_path)
		return tcp_connect_idle(call, decision, tcp_step_for(decision));
	guess_learn(call, false);
	return emulated_tcp_connect(call, decision);
}

/* The failover that this call continues, after a wait or a signal. All zero for none. */
static struct failover failover_in_progress(const struct call *call,
					    const struct decision *decision)
{
	const struct socket_state *state = call_socket_state(call);
	const struct failover none = { 0 };

	if (!state || !state->failover.targets_left ||
	    !address_equal(&state->peer, &decision->requested))
		return none;
	if (call->resumed_cookie || now_ns() < state->failover.deadline || sock_blocks(call->sock))
		return state->failover;
	return none;
}

static int choose_next_target(const struct call *call, struct decision *decision)
{
	struct outbound *outbound = call->container->outbound;
	struct failover *failover = &decision->failover;
	unsigned targets = decision->verdict.targets;

	if (!outbound->round_robin)
		outbound->round_robin =
			calloc(outbound->rules->target_count, sizeof(*outbound->round_robin));
	if (!outbound->round_robin)
		return -ENOMEM;

	unsigned *round_robin = &outbound->round_robin[decision->verdict.route];
	if (!failover->targets_left)
		*failover = (struct failover){ .next_target = *round_robin,
					       .targets_left = targets,
					       .deadline = now_ns() + FAILOVER_TIMEOUT };
	decide_target(call, decision, failover->next_target++);
	failover->targets_left--;
	/* Also past a target that refuses, or the one after it would get a double share. */
	*round_robin = failover->next_target % targets;
	return 0;
}

static int try_next_target(struct call *call, struct decision *decision)
{
	bool is_first = !decision_has_fallback(decision);
	int r;

	if (!is_idle(call, decision, &r))
		return r;
	if (decision->verdict.targets > 1) {
		r = choose_next_target(call, decision);
		if (r < 0)
			return r;
	}
	stats_log_connect(call, decision);
	r = connect_idle(call, decision);
	/* The next target must not take the socket for an unused one. */
	if (decision_has_fallback(decision))
		sock_local(call->sock, &call->local);
	if (is_first)
		stats_count(call, &decision->verdict, r);
	return r;
}

int routes_connect(struct call *call, const struct decision *first_decision)
{
	struct decision decision = *first_decision;
	/* One more than the targets: the first try may only collect an earlier target's refusal. */
	unsigned tries = decision.verdict.targets + 1;
	int r;

	if (decision.verdict.targets > 1)
		decision.failover = failover_in_progress(call, &decision);
	do
		r = try_next_target(call, &decision);
	while (decision_has_fallback(&decision) && is_refusal(r) && --tries);
	return decision_has_fallback(&decision) ? end_failover(call, r) : r;
}
