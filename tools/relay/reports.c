/* SPDX-License-Identifier: MIT */
/* Writes reports to the worker. */
#include "reports.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/events.h"
#include "cli/log.h"

#define LINES_PER_SECOND 50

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

void report_flow(int protocol, const struct address *from, const struct address *to,
		 const struct verdict *verdict)
{
	const bool is_udp = protocol == IPPROTO_UDP;
	const struct address_text text = is_udp ? address_format(to) : ip_format(&to->ip);

	(void)from;
	/* Many programs try multicast, which no rule could allow. */
	if (verdict->kind == VERDICT_REFUSE)
		report_log(ip_is_routable(&to->ip) ? LOG_WARNING : LOG_INFO,
			   "%s to %s is denied (%s)", is_udp ? "UDP" : "ping", text.text,
			   verdict->rule ?: verdict->reason);
}

void report_refused_name(const char *name, int protocol, const struct address *client)
{
	(void)protocol;
	(void)client;
	report_log(LOG_WARNING, "the lookup of %s is denied", name);
}
