/* SPDX-License-Identifier: MIT */
#include "egress.h"

#include "base/cleanup.h"

#define BUCKET_BITS 14

static size_t bucket_of(const struct in6_addr *ip, unsigned bits, uint16_t port)
{
	uint64_t hash = bits << 16 | port;

	for (unsigned at = 0; at < 128; at += 32) {
		unsigned kept = bits == EGRESS_HOST || bits < at ? 0 : bits - at;
		uint64_t word = ntohl(ip->s6_addr32[at / 32]);

		hash = (hash ^ (kept < 32 ? word >> (32 - kept) : word)) *
		       UINT64_C(0x9e3779b97f4a7c15);
	}
	return hash >> (64 - BUCKET_BITS);
}

static uint32_t *bucket_for(const struct egress *egress, const struct egress_rule *rule)
{
	uint16_t port = rule->first_port == rule->last_port ? rule->first_port : 0;

	return &egress->buckets[bucket_of(&rule->subnet.ip, rule->subnet.bits, port)];
}

int egress_add(struct egress *egress, struct egress_rule rule)
{
	/* The room doubles at each power of two, since realloc may copy the whole list. */
	struct egress_rule *grown =
		egress->count & (egress->count - 1)
			? egress->rules
			: reallocarray(egress->rules, 2 * egress->count ?: 1, sizeof(rule));

	egress->rules = grown ?: egress->rules;
	if (!egress->buckets)
		egress->buckets = calloc(1 << BUCKET_BITS, sizeof(*egress->buckets));
	if (!grown || !egress->buckets) {
		free(rule.text);
		return -ENOMEM;
	}

	uint32_t *bucket = bucket_for(egress, &rule);
	rule.next = *bucket;
	grown[egress->count++] = rule;
	*bucket = egress->count;
	egress->allows += rule.allow;
	egress->of_length[rule.subnet.bits]++;
	return 0;
}

void egress_truncate(struct egress *egress, size_t count)
{
	while (egress->count > count) {
		const struct egress_rule *rule = &egress->rules[--egress->count];

		*bucket_for(egress, rule) = rule->next;
		egress->allows -= rule->allow;
		egress->of_length[rule->subnet.bits]--;
		free(rule->text);
	}
}

void egress_free(struct egress *egress)
{
	egress_truncate(egress, 0);
	free(egress->rules);
	free(egress->buckets);
}

static bool matches(const struct egress_rule *rule, const struct address *to, bool is_host)
{
	return to->port >= rule->first_port && to->port <= rule->last_port &&
	       (rule->subnet.bits == EGRESS_HOST ? is_host
						 : subnet_contains(&rule->subnet, &to->ip));
}

bool egress_restricts(const struct egress *egress, size_t start)
{
	bool all_v4 = false, all_v6 = false;

	for (size_t i = start; i < egress->count && egress->rules[i].allow; i++) {
		const struct egress_rule *rule = &egress->rules[i];

		if (rule->first_port != 0)
			continue;
		all_v4 |= rule->subnet.bits == IPV4_PREFIX_BITS && ip_is_v4(&rule->subnet.ip);
		all_v6 |= rule->subnet.bits == 0 && !ip_is_v4(&rule->subnet.ip);
		if (all_v4 && all_v6)
			return false;
	}
	return egress->count > start;
}

const struct egress_rule *egress_match(const struct egress *egress, size_t start,
				       const struct address *to, bool is_host)
{
	const struct egress_rule *first = NULL;

	for (unsigned bits = 0; egress->count && bits <= EGRESS_HOST; bits++) {
		for (int exact = 0; egress->of_length[bits] && exact <= 1; exact++) {
			uint32_t at =
				egress->buckets[bucket_of(&to->ip, bits, exact ? to->port : 0)];

			/* A bucket lists its rules from the last to the first. */
			for (; at > start; at = egress->rules[at - 1].next) {
				const struct egress_rule *rule = &egress->rules[at - 1];

				if ((!first || rule < first) && matches(rule, to, is_host))
					first = rule;
			}
		}
	}
	return first;
}
