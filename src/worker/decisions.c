/* SPDX-License-Identifier: MIT */
/* Makes a struct event of each decision, and passes it on. */
#include "decisions.h"

#include <stdio.h>
#include <string.h>
#include <time.h>

#include "base/program_text.h"
#include "cli/log.h"
#include "denials.h"
#include "events/recording.h"
#include "relay/process.h"
#include "senders.h"

#define COPY(array, text) snprintf(array, sizeof(array), "%s", (text) ?: "")

static struct lookups *names;

static void send_other_names(struct event event)
{
	const struct b4ns_endpoint to = address_to_endpoint(&event.address);

	event.kind = EVENT_OTHER_NAME;
	for (size_t cursor = 0; lookups_next(names, &to, &cursor, event.name) > 0;)
		recording_send(&event);
}

static void pass_on(struct event *event)
{
	const bool is_denied = event->verdict == B4NS_VERDICT_DENIED;
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	event->time_ms = now.tv_sec * 1000LL + now.tv_nsec / 1000000;
	COPY(event->container, log_container());
	if (is_denied && (event->is_egress || event->kind != EVENT_FLOW))
		denials_add(event);
	recording_send(event);
	/* Which of an address's names the program meant, we cannot tell. */
	if (!is_denied && event->is_egress && *event->name && names && recording_learns())
		send_other_names(*event);
}

static void on_library_decision(void *data, const struct b4ns_decision *decision)
{
	(void)data;
	if (decision->verdict == B4NS_VERDICT_SENDER) {
		senders_note(decision);
		return;
	}

	struct event event = {
		.kind = decision->is_bind ? EVENT_BIND : EVENT_CONNECT,
		.verdict = decision->verdict,
		.is_egress = decision->is_egress,
		.protocol = decision->protocol,
		.pid = decision->pid,
		.address = address_from_endpoint(&decision->address),
	};
	const struct address target = address_from_endpoint(&decision->target);

	COPY(event.program, decision->program);
	COPY(event.name, decision->name);
	COPY(event.reason, decision->reason);
	if (decision->path)
		snprintf(event.target, sizeof(event.target), "unix:%s", decision->path);
	else if (target.port)
		COPY(event.target, address_format(&target).text);
	pass_on(&event);
}

/* The library logs its own decisions, in the same words. */
static void log_relayed(const struct event *event)
{
	const bool is_denied = event->verdict == B4NS_VERDICT_DENIED;
	/* Many programs try multicast, which no rule could allow. */
	const int priority = is_denied && log_max_priority() < LOG_INFO &&
					     (event->is_egress || event->kind == EVENT_LOOKUP)
				     ? LOG_WARNING
				     : LOG_INFO;
	char sender[sizeof(struct program_text) + sizeof(": ")] = "";

	if (event->pid)
		sprintf(sender, "%s: ", program_text(event->program, event->pid).text);
	if (event->kind == EVENT_FLOW)
		log_at(priority, "%s%s to %s %s (%s)%s%s", sender,
		       event->protocol == IPPROTO_UDP ? "UDP" : "ping",
		       event_address_text(event).text, is_denied ? "is denied" : "is relayed",
		       event->reason, *event->name ? ", looked up as " : "", event->name);
	else if (is_denied)
		log_at(priority, "%sthe lookup of %s is denied (%s)", sender, event->name,
		       event->reason);
}

/* The relay is not trusted, so only what it can know is taken, and checked. */
static void on_relay_decision(const struct relay_decision *decision)
{
	struct event event = {
		.kind = decision->is_lookup ? EVENT_LOOKUP : EVENT_FLOW,
		.verdict = decision->is_denied ? B4NS_VERDICT_DENIED : B4NS_VERDICT_HOST,
	};

	memcpy(event.name, decision->name, sizeof(event.name) - 1);
	memcpy(event.reason, decision->reason, sizeof(event.reason) - 1);
	if (decision->is_lookup) {
		event.allowed_prefix = decision->allowed_prefix;
	} else {
		event.protocol = decision->protocol == IPPROTO_UDP ? IPPROTO_UDP : IPPROTO_ICMP;
		event.address = decision->to;
		event.is_egress = ip_is_routable(&event.address.ip);
	}
	if (decision->from_port)
		senders_find(&event, decision->protocol, decision->from_port);
	log_relayed(&event);
	pass_on(&event);
}

void decisions_serve(struct b4ns_context *context, const struct b4ns_policy *rules,
		     struct lookups *lookups, pid_t container)
{
	unsigned verdicts = B4NS_VERDICT_DENIED;
	unsigned reports = log_max_priority() >= LOG_INFO ? RELAY_REPORTS_FLOWS : 0;

	if (recording_takes_all()) {
		verdicts |= B4NS_VERDICT_HOST | B4NS_VERDICT_KEPT;
		reports |= RELAY_REPORTS_FLOWS;
	}
	if (reports || b4ns_policy_restricts(rules))
		verdicts |= B4NS_VERDICT_SENDER;
	if (recording_learns())
		reports |= RELAY_REPORTS_LOOKUPS;
	names = lookups;
	senders_set_container(container);
	b4ns_context_set_decisions(context, on_library_decision, NULL, verdicts);
	relay_process_observe(on_relay_decision, reports);
}

void decisions_mark(enum event_kind kind)
{
	recording_send(&(struct event){ .kind = kind });
}
