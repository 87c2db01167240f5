/* SPDX-License-Identifier: MIT */
/* The counters of b4ns_context_set_counters, and the log line and the report of each verdict. */
#include "stats.h"

#include <errno.h>

#include "base/program_text.h"
#include "base/sock.h"
#include "decision.h"
#include "switch/tasks.h"

#define PERIOD_SECONDS 5
#define DENIALS_PER_PERIOD 10

static unsigned counter_for(const struct call *call, const struct verdict *verdict)
{
	if (verdict->kind == VERDICT_INSIDE)
		return B4NS_COUNT_KEPT;
	if (verdict->kind == VERDICT_REFUSE)
		return B4NS_COUNT_DENIED;
	return call->netns == NETNS_HOST ? B4NS_COUNT_SWITCHED : B4NS_COUNT_FAILED;
}

void stats_count(const struct call *call, const struct verdict *verdict, int result)
{
	const struct stats *stats = &call->container->outbound->stats;
	unsigned counter = counter_for(call, verdict);

	/* A call that a signal has interrupted (ENOENT) is counted when it is restarted. */
	if (counter < stats->counter_count && result != -ENOENT)
		stats->counters[counter]++;
}

/* Denials are warnings, up to a rate. A log that takes LOG_INFO gets every verdict anyway. */
static int priority_of_denial(const struct container *container)
{
	struct stats *stats = &container->outbound->stats;
	time_t period = time(NULL) / PERIOD_SECONDS;

	if (container->log.max_priority >= LOG_INFO)
		return LOG_INFO;
	if (period != stats->period) {
		stats->period = period;
		stats->denials_in_period = 0;
	}
	if (++stats->denials_in_period <= DENIALS_PER_PERIOD)
		return LOG_WARNING;
	if (stats->denials_in_period == DENIALS_PER_PERIOD + 1)
		container_log(container, LOG_WARNING,
			      "more connects are denied: only %d in %d s are logged",
			      DENIALS_PER_PERIOD, PERIOD_SECONDS);
	return LOG_INFO;
}

static void write_line(const struct call *call, int priority, const struct b4ns_decision *decision,
		       const struct verdict *verdict)
{
	static const char *const outcomes[] = {
		[VERDICT_INSIDE] = "stays inside",
		[VERDICT_HOST] = "goes to the host",
		[VERDICT_UNIX] = "goes to unix:",
		[VERDICT_REFUSE] = "is denied",
	};
	const struct address requested = address_from_endpoint(&decision->address);
	const struct address_text to = address_format(&verdict->to);
	const char *outcome = outcomes[verdict->kind];
	const char *target = "";

	if (verdict->path) {
		target = verdict->path;
	} else if (verdict->targets) {
		outcome = "goes to ";
		target = to.text;
	}
	container_write_log(call->container, priority, "%s: %s%s to %s %s%s (%s)%s%s",
			    program_text(decision->program, decision->pid).text,
			    call->kind == SOCKET_UDP ? "UDP " : "",
			    decision->is_bind ? "bind" : "connect", address_format(&requested).text,
			    outcome, target, decision->reason,
			    decision->name ? ", looked up as " : "", decision->name ?: "");
}

static unsigned public_verdict(const struct verdict *verdict)
{
	if (verdict->kind == VERDICT_INSIDE)
		return B4NS_VERDICT_KEPT;
	return verdict->kind == VERDICT_REFUSE ? B4NS_VERDICT_DENIED : B4NS_VERDICT_HOST;
}

/* A call that was pending no longer has its thread. */
static pid_t caller_of(const struct call *call)
{
	return call->thread ? call->thread->pid : (pid_t)call->request.pid;
}

static void log_verdict(const struct call *call, const struct address *requested,
			const struct verdict *verdict, bool is_egress)
{
	const struct stats *stats = &call->container->outbound->stats;

	if (!verdict->reason)
		return;

	const int priority =
		verdict->kind == VERDICT_REFUSE ? priority_of_denial(call->container) : LOG_INFO;
	const bool is_logged = priority <= call->container->log.max_priority;
	const bool is_reported = stats->reported & public_verdict(verdict);
	char program[PROC_PROGRAM_SIZE];

	if (!is_logged && !is_reported)
		return;

	struct b4ns_decision decision = {
		.verdict = public_verdict(verdict),
		.is_bind = call->syscall == SYSCALL_BIND,
		.is_egress = is_egress,
		.protocol = call->kind == SOCKET_UDP ? IPPROTO_UDP : IPPROTO_TCP,
		.pid = caller_of(call),
		.address = address_to_endpoint(requested),
		.program = program,
		.reason = verdict->rule ?: verdict->reason,
		.name = verdict->name,
		.path = verdict->path,
	};

	if (!verdict->path && (verdict->targets || verdict->publish))
		decision.target = address_to_endpoint(&verdict->to);
	proc_program(decision.pid, program);
	if (is_logged)
		write_line(call, priority, &decision, verdict);
	if (is_reported)
		stats->report(stats->report_data, &decision);
}

void stats_log_connect(const struct call *call, const struct decision *decision)
{
	const struct verdict *verdict = &decision->verdict;
	const int path = decision->facts.path.kind;
	/* The rules also hold for what is left to an engine's network, unless that is private. */
	const bool leaves = verdict->kind != VERDICT_INSIDE || path == B4NS_PATH_INSIDE ||
			    path == B4NS_PATH_OUTSIDE;

	log_verdict(call, &decision->requested, verdict,
		    leaves && !verdict->targets && !verdict->publish);
}

void stats_log_bind(const struct call *call, const struct address *local,
		    const struct verdict *verdict)
{
	log_verdict(call, local, verdict, false);
}

int stats_note_sender(const struct call *call, int result)
{
	const struct stats *stats = &call->container->outbound->stats;
	char program[PROC_PROGRAM_SIZE];
	struct address local;

	if (!(stats->reported & B4NS_VERDICT_SENDER) || result != 0 || call->type != SOCK_DGRAM ||
	    call->netns != NETNS_CONTAINER || sock_local(call->sock, &local) < 0)
		return result;

	const bool is_udp = sock_get(call->sock, SOL_SOCKET, SO_PROTOCOL) == IPPROTO_UDP;
	const struct b4ns_decision decision = {
		.verdict = B4NS_VERDICT_SENDER,
		.is_bind = call->syscall == SYSCALL_BIND,
		.protocol = is_udp ? IPPROTO_UDP : IPPROTO_ICMP,
		.pid = caller_of(call),
		.address = address_to_endpoint(&local),
		.program = program,
		.reason = "",
	};

	proc_program(decision.pid, program);
	stats->report(stats->report_data, &decision);
	return result;
}
