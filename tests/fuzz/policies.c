/* SPDX-License-Identifier: MIT */
#include "policies.h"

#include <sys/param.h>

char *policy_dump(const struct b4ns_policy *policy)
{
	const struct settings *settings = &policy->settings;
	char *text;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	fprintf(out, "%d %d %d %d %zu\n", settings->ignore_auto, settings->ignore_bind,
		settings->udp, (int)settings->early_sockets, policy->egress.allows);
	fprintf(out, "%d %d %d %d %d\n", settings->trap_accept, settings->needs_accept,
		settings->wants_accept, settings->publish_loopback, settings->interface);
	for (int v4 = 0; v4 <= 1; v4++)
		fputs(address_format(&(struct address){ settings->outbound[v4] }).text, out);
	for (size_t i = 0; i < policy->publish_count; i++)
		fprintf(out, "publish %u+%u %s\n", policy->publishes[i].port,
			policy->publishes[i].more_ports, policy->publishes[i].path ?: "");
	for (size_t i = 0; i < policy->target_count; i++)
		fprintf(out, "route %s %s\n", address_format(&policy->targets[i].to).text,
			policy->targets[i].path ?: "");
	for (size_t i = 0; i < policy->ignored_count; i++)
		fprintf(out, "ignore /%u\n", policy->ignored[i].bits);
	for (size_t i = 0; i < policy->egress.count; i++)
		fprintf(out, "%s\n", policy->egress.rules[i].text);
	fclose(out);
	return text;
}

int policy_try(struct b4ns_policy *policy, const char *name, const char *value)
{
	struct b4ns_error error = { "" };
	cleanup_free char *before = policy_dump(policy);
	int r = b4ns_policy_set(policy, name, value, &error);
	cleanup_free char *after = policy_dump(policy);

	assert(r == 0 || ((r == -EINVAL || r == -ENOENT) && *error.message));
	assert(r == 0 || !strcmp(before, after));
	return r;
}

/* What the index of egress.c must agree with. */
static const struct egress_rule *first_match(const struct egress *egress, const struct address *to,
					     int protocol)
{
	for (size_t i = 0; i < egress->count; i++) {
		const struct egress_rule *rule = &egress->rules[i];

		if (rule->subnet.bits < EGRESS_HOST && subnet_contains(&rule->subnet, &to->ip) &&
		    (!rule->protocol || rule->protocol == protocol) &&
		    rule->first_port <= to->port && to->port <= rule->last_port)
			return rule;
	}
	return NULL;
}

/* A packet is relayed only to where it was sent, never to loopback, and only by the rules. */
static void check_relayed(const struct b4ns_policy *policy, struct address to, int protocol)
{
	const struct egress_rule *rule = first_match(&policy->egress, &to, protocol);
	const struct verdict verdict =
		policy_relay(policy, &(struct connect_facts){ .protocol = protocol }, &to);

	assert(egress_match(&policy->egress, 0, &to, protocol, false) == rule);
	if (verdict.kind == VERDICT_REFUSE)
		return;
	assert(verdict.kind == VERDICT_HOST && address_equal(&verdict.to, &to));
	assert(!ip_is_scoped(&to.ip));
	assert(rule ? rule->allow : !policy->egress.allows);
}

static void check_verdict(const struct b4ns_policy *policy, struct address to)
{
	const struct egress_rule *rule = first_match(&policy->egress, &to, IPPROTO_TCP);
	const struct verdict verdict = policy_connect(
		policy, &(struct connect_facts){ .protocol = IPPROTO_TCP }, NULL, &to, AF_INET6);
	bool routed = false;

	for (size_t i = 0; i < policy->target_count; i++)
		routed |= address_equal(&policy->targets[i].service, &to);
	assert(egress_match(&policy->egress, 0, &to, IPPROTO_TCP, false) == rule);
	check_relayed(policy, to, IPPROTO_UDP);
	check_relayed(policy, (struct address){ to.ip }, IPPROTO_ICMP);
	if (routed || verdict.kind == VERDICT_INSIDE || verdict.kind == VERDICT_REFUSE)
		return;
	/* Without a route, a host socket goes where the program asked, if the rules allow that. */
	assert(verdict.kind == VERDICT_HOST && address_equal(&verdict.to, &to));
	assert(!ip_is_loopback(&to.ip) && !ip_is_any(&to.ip));
	assert(rule ? rule->allow : !policy->egress.allows);
}

void policy_finish(struct b4ns_policy *policy)
{
	assert(!b4ns_policy_restricts(policy) || !policy->settings.udp);
	/* The library keeps state for each port that it serves. */
	for (size_t i = 0; i < policy->publish_count; i++)
		assert(!policy->publishes[i].more_ports ||
		       publish_is_relayed(policy, &policy->publishes[i]));
	for (int v4 = 0; v4 <= 1; v4++) {
		check_verdict(policy, (struct address){ ip_loopback(v4), 80 });
		check_verdict(policy, (struct address){ ip_any(v4), 80 });
	}
	for (size_t i = 0; i < MIN(policy->publish_count, 16); i++)
		check_verdict(policy, policy->publishes[i].host);
	for (size_t i = 0; i < policy->target_count; i++) {
		check_verdict(policy, policy->targets[i].service);
		check_verdict(policy, policy->targets[i].to);
	}
	for (size_t i = 0; i < policy->egress.count; i++) {
		const struct egress_rule *rule = &policy->egress.rules[i];

		check_verdict(policy, (struct address){ rule->subnet.ip, rule->last_port });
		check_verdict(policy, (struct address){ rule->subnet.ip, rule->first_port - 1 });
	}
	b4ns_policy_free(policy);
}
