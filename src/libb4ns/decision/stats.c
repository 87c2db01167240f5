/* SPDX-License-Identifier: MIT */
/* The counters of b4ns_context_set_counters, and the log line of each verdict. */
#include "stats.h"

#include <errno.h>

#include "outbound.h"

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

static void write_line(const struct call *call, int priority, const struct address *requested,
		       const struct verdict *verdict)
{
	static const char *const outcomes[] = {
		[VERDICT_INSIDE] = "stays inside",
		[VERDICT_HOST] = "goes to the host",
		[VERDICT_UNIX] = "goes to unix:",
		[VERDICT_REFUSE] = "is denied",
	};
	const struct address_text to = address_format(&verdict->to);
	const char *outcome = outcomes[verdict->kind];
	const char *target = "";

	if (verdict->path) {
		target = verdict->path;
	} else if (verdict->targets) {
		outcome = "goes to ";
		target = to.text;
	}
	container_write_log(call->container, priority, "thread %u: %s%s to %s %s%s (%s)",
			    call->request.pid, call->kind == SOCKET_UDP ? "UDP " : "",
			    call->syscall == SYSCALL_BIND ? "bind" : "connect",
			    address_format(requested).text, outcome, target,
			    verdict->rule ? verdict->rule : verdict->reason);
}

void stats_log(const struct call *call, const struct address *requested,
	       const struct verdict *verdict)
{
	if (!verdict->reason)
		return;

	int priority =
		verdict->kind == VERDICT_REFUSE ? priority_of_denial(call->container) : LOG_INFO;
	if (priority <= call->container->log.max_priority)
		write_line(call, priority, requested, verdict);
}
