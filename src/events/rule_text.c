/* SPDX-License-Identifier: MIT */
/* A container chooses the names, so one goes into a rule only if it can mean nothing else there. */
#include "rule_text.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "base/routing.h"

static bool parses_as_rule(const char *text)
{
	struct b4ns_policy *policy = NULL;
	bool parses =
		b4ns_policy_new(&policy) == 0 && b4ns_policy_set(policy, "allow", text, NULL) == 0;

	b4ns_policy_free(policy);
	return parses;
}

/* No wildcard, list, keyword or address. */
static bool is_plain_name(const char *name)
{
	const char *dot = strrchr(name, '.');

	return !name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789._-")] &&
	       isalpha((unsigned char)(dot ? dot[1] : name[0])) && strcmp(name, "any") != 0 &&
	       strcmp(name, "host") != 0;
}

/* Returns the length, or 0 if no rule can have the name. */
static int write_name(char *text, const char *name)
{
	const int length = sprintf(text, "%s%s", name, strchr(name, '.') ? "" : ".");

	if (is_plain_name(name) && parses_as_rule(text))
		return length;
	*text = '\0';
	return 0;
}

/* A rule by name never opens the host's own addresses. */
static bool name_opens(const struct in6_addr *ip)
{
	static int netlink = -1;
	bool is_local = false;

	return routing_is_local(&netlink, ip, &is_local) == 0 && !is_local;
}

struct rule_text rule_text_for(const struct event *event)
{
	const bool is_lookup = event->kind == EVENT_LOOKUP;
	const bool has_port = !is_lookup && event->protocol != IPPROTO_ICMP;
	struct rule_text rule = { 0 };
	int length = 0;

	if (!is_lookup && (!ip_is_routable(&event->address.ip) || !event->is_egress ||
			   (has_port && !event->address.port)))
		return rule;
	if (*event->name && (is_lookup || name_opens(&event->address.ip)))
		length = write_name(rule.text, event->name);
	if (length > 0) {
		rule.name_length = length;
		if (has_port)
			length += sprintf(rule.text + length, ":%u", event->address.port);
	} else if (!is_lookup) {
		length = sprintf(rule.text, "%s", event_address_text(event).text);
	}
	if (has_port)
		sprintf(rule.text + length, "/%s", event_protocol_name(event->protocol));
	return rule;
}
