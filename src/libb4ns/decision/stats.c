/* SPDX-License-Identifier: MIT */
#include "stats.h"

#include <errno.h>

#include "api/context.h"

#define DENIAL_SECONDS 5
#define DENIALS_LOGGED 10

void b4ns_context_set_counters(struct b4ns_context *context, uint64_t *counters, size_t count)
{
	context->tally.counters = counters;
	context->tally.count = counters ? count : 0;
}

void tally_count(const struct call *call, const struct verdict *verdict, int result)
{
	const struct tally *tally = &call->context->tally;
	unsigned outcome = call->place == PLACE_HOST ? B4NS_COUNT_SWITCHED : B4NS_COUNT_FAILED;

	if (verdict->kind == VERDICT_INSIDE || verdict->kind == VERDICT_REFUSE)
		outcome = verdict->kind == VERDICT_INSIDE ? B4NS_COUNT_KEPT : B4NS_COUNT_DENIED;
	/* One that a signal has interrupted is counted when it comes again. */
	if (outcome < tally->count && result != -ENOENT)
		tally->counters[outcome]++;
}

/* Whoever listens to LOG_INFO wants every decision, and gets each once. */
static int priority_of_denial(struct b4ns_context *context)
{
	struct tally *tally = &context->tally;
	time_t period = time(NULL) / DENIAL_SECONDS;

	if (context->log_priority >= LOG_INFO)
		return LOG_INFO;
	tally->denials = period == tally->period ? tally->denials + 1 : 1;
	tally->period = period;
	if (tally->denials == DENIALS_LOGGED + 1)
		context_log(context, LOG_WARNING,
			    "more connects are denied: only %d in %d s are logged", DENIALS_LOGGED,
			    DENIAL_SECONDS);
	return tally->denials <= DENIALS_LOGGED ? LOG_WARNING : LOG_INFO;
}

void tally_log(const struct call *call, const struct address *asked, const struct verdict *verdict)
{
	static const char deeds[][17] = {
		[VERDICT_INSIDE] = "stays inside",
		[VERDICT_HOST] = "goes to the host",
		[VERDICT_UNIX] = "goes to unix:",
		[VERDICT_REFUSE] = "is denied",
	};
	if (!verdict->reason)
		return;

	int priority =
		verdict->kind == VERDICT_REFUSE ? priority_of_denial(call->context) : LOG_INFO;
	bool to_target = verdict->targets && !verdict->path;

	context_log(call->context, priority, "thread %u: %s%s to %s %s%s (%s)", call->request.pid,
		    call->udp ? "UDP " : "", call->kind == SYSCALL_BIND ? "bind" : "connect",
		    address_format(asked).text, to_target ? "goes to " : deeds[verdict->kind],
		    to_target ? address_format(&verdict->to).text : verdict->path ?: "",
		    verdict->rule ?: verdict->reason);
}
