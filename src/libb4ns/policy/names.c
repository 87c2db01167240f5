/* SPDX-License-Identifier: MIT */
/* What the rules by name say of a lookup, and of a destination that was looked up. All is pure. */
#include <string.h>

#include "policy.h"

int b4ns_policy_has_names(const struct b4ns_policy *policy)
{
	return policy->egress.of_length[EGRESS_NAME] != 0;
}

bool policy_allows_names(const struct b4ns_policy *policy)
{
	return policy->settings.allows_names_until != 0;
}

/* An --allow of any address could allow any name. But defaults only restrict. */
bool policy_limits_lookups(const struct b4ns_policy *policy)
{
	const struct settings *settings = &policy->settings;

	if (settings->allows_names_until > policy->defaults.rules)
		return settings->allows_any_until <= policy->defaults.rules;
	return settings->allows_names_until && !settings->allows_any_until;
}

const char *policy_pattern_for(const struct b4ns_policy *policy, const char *name)
{
	const struct egress_rule *rule =
		egress_next_by_name(&policy->egress, &(struct egress_cursor){ .key = name });

	return rule ? rule->name : NULL;
}

/* Returns whether the rule comes before *first, which it then replaces. */
static bool keep_first(const struct egress_rule **first, const struct egress_rule *rule)
{
	if (*first && *first <= rule)
		return false;
	*first = rule;
	return true;
}

static bool is_own(const struct b4ns_policy *policy, const struct egress_rule *rule)
{
	return rule >= policy->egress.rules + policy->defaults.rules;
}

int b4ns_policy_allows_lookup(const struct b4ns_policy *policy, const char *name)
{
	struct egress_cursor cursor = { .key = name };
	const struct egress_rule *first = NULL, *first_own = NULL;

	for (const struct egress_rule *rule;
	     (rule = egress_next_by_name(&policy->egress, &cursor));) {
		/* A --deny of some ports or one protocol leaves the others to later rules. */
		if (!rule->allow && (rule->first_port != 0 || rule->protocol))
			continue;
		keep_first(&first, rule);
		if (is_own(policy, rule))
			keep_first(&first_own, rule);
	}
	if (!first)
		return !policy_limits_lookups(policy);
	return first->allow && (!first_own || first_own->allow);
}

void policy_add_name(const struct b4ns_policy *policy, struct connect_facts *facts,
		     const struct address *to, bool is_host, const char *name)
{
	/* Whoever controls a name can point it anywhere. */
	const bool may_open = !is_host && ip_is_routable(&to->ip);
	struct egress_cursor cursor = { .key = name };
	bool explains = !facts->named;

	for (const struct egress_rule *rule;
	     (rule = egress_next_by_name(&policy->egress, &cursor));) {
		if (!egress_rule_covers(rule, to->port, facts->protocol) ||
		    (rule->allow && !may_open))
			continue;
		explains |= keep_first(&facts->named, rule);
		if (is_own(policy, rule))
			keep_first(&facts->own_named, rule);
	}
	if (explains)
		memcpy(facts->name, name, strlen(name) + 1);
}
