/* SPDX-License-Identifier: MIT */
/* Writes reports to the worker. */
#include "reports.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/events.h"
#include "cli/log.h"

#define LINES_PER_SECOND 50

static unsigned chosen; /* RELAY_REPORTS_ bits */

static int try_send(const struct relay_report *report)
{
	return or_errno(send(WORKER_LINK, report, sizeof(*report), MSG_NOSIGNAL));
}

void report_send(const struct relay_report *report)
{
	struct pollfd writable = { .fd = WORKER_LINK, .events = POLLOUT };

	while (try_send(report) == -EAGAIN)
		poll(&writable, 1, -1);
}

static bool within_rate(void)
{
	static int64_t second;
	static unsigned lines;
	const int64_t now = now_ms() / 1000;

	if (now != second)
		lines = 0;
	second = now;
	return lines++ < LINES_PER_SECOND;
}

void report_log(int priority, const char *format, ...)
{
	if (priority > log_max_priority() || !within_rate())
		return;

	struct relay_report report = { .kind = RELAY_LOG, .code = priority };
	va_list args;

	va_start(args, format);
	vsnprintf(report.text.message, sizeof(report.text.message), format, args);
	va_end(args);
	try_send(&report);
}

void reports_choose(unsigned reports)
{
	chosen = reports;
}

static void report_decision(const struct relay_report *report)
{
	if (chosen & RELAY_REPORTS_FLOWS)
		report_send(report);
	else if (within_rate())
		try_send(report);
}

#define COPY(array, text) snprintf(array, sizeof(array), "%s", text)

void report_flow(int protocol, const struct address *from, const struct address *to,
		 const struct verdict *verdict)
{
	const bool is_denied = verdict->kind == VERDICT_REFUSE;

	/* Many programs try multicast, which no rule could allow. */
	if (!(chosen & RELAY_REPORTS_FLOWS) && (!is_denied || !ip_is_routable(&to->ip)))
		return;

	struct relay_report report = {
		.kind = RELAY_DECISION,
		.decision = { .is_denied = is_denied,
			      .protocol = protocol,
			      .from_port = from->port,
			      .to = *to },
	};

	COPY(report.decision.name, verdict->name ?: "");
	COPY(report.decision.reason, verdict->rule ?: verdict->reason);
	report_decision(&report);
}

/* The name may be one that the rules allow, with a search domain after it. */
static size_t allowed_prefix(const struct b4ns_policy *rules, const char *name)
{
	char prefix[B4NS_NAME_SIZE];

	COPY(prefix, name);
	for (char *dot; (dot = strrchr(prefix, '.'));) {
		*dot = '\0';
		if (policy_pattern_for(rules, prefix) && b4ns_policy_allows_lookup(rules, prefix))
			return dot - prefix;
	}
	return 0;
}

void report_refused_name(const struct b4ns_policy *rules, const char *name, int protocol,
			 const struct address *client)
{
	struct relay_report report = {
		.kind = RELAY_DECISION,
		.decision = { .is_lookup = true,
			      .is_denied = true,
			      .protocol = protocol,
			      .allowed_prefix = allowed_prefix(rules, name),
			      .from_port = client->port },
	};

	COPY(report.decision.name, name);
	COPY(report.decision.reason,
	     policy_pattern_for(rules, name) ? "--deny" : "no --allow matches");
	report_decision(&report);
}

void report_resolved_name(const char *name)
{
	if (!(chosen & RELAY_REPORTS_LOOKUPS))
		return;

	struct relay_report report = { .kind = RELAY_DECISION, .decision.is_lookup = true };

	COPY(report.decision.name, name);
	report_send(&report);
}
