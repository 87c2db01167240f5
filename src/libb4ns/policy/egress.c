/* SPDX-License-Identifier: MIT */
/* The list of egress rules and its hash index. See egress.h. */
#include "egress.h"

#include <string.h>
#include <sys/param.h>

#include "base/cleanup.h"
#include "base/digest.h"

#define BUCKET_BITS 14

/* Hashes the prefix length, that many bits of the address, and the port (0 for a range). */
static size_t bucket_of(const struct in6_addr *ip, unsigned bits, uint16_t port)
{
	unsigned remaining = bits == EGRESS_HOST ? 0 : bits;
	uint64_t hash = bits << 16 | port;

	for (size_t i = 0; i < 4; i++) {
		uint64_t word = ntohl(ip->s6_addr32[i]);
		unsigned kept = MIN(remaining, 32);

		hash = (hash ^ (word >> (32 - kept))) * GOLDEN_RATIO;
		remaining -= kept;
	}
	return hash >> (64 - BUCKET_BITS);
}

static const char *key_of(const struct egress_rule *rule)
{
	return rule->name + (*rule->name == '*');
}

static size_t bucket_of_name(const char *key)
{
	return (digest_add(0, key, strlen(key)) * GOLDEN_RATIO) >> (64 - BUCKET_BITS);
}

static uint32_t *bucket_for(const struct egress *egress, const struct egress_rule *rule)
{
	if (rule->name)
		return &egress->buckets[bucket_of_name(key_of(rule))];

	uint16_t port = rule->first_port == rule->last_port ? rule->first_port : 0;

	return &egress->buckets[bucket_of(&rule->subnet.ip, rule->subnet.bits, port)];
}

static int make_room(struct egress *egress)
{
	if (!egress->buckets)
		egress->buckets = calloc(1 << BUCKET_BITS, sizeof(*egress->buckets));
	if (!egress->buckets)
		return -ENOMEM;
	if (egress->count < egress->capacity)
		return 0;

	size_t capacity = MAX(2 * egress->capacity, 1);
	struct egress_rule *grown = reallocarray(egress->rules, capacity, sizeof(*grown));

	if (!grown)
		return -ENOMEM;
	egress->rules = grown;
	egress->capacity = capacity;
	return 0;
}

int egress_add(struct egress *egress, struct egress_rule rule)
{
	if (make_room(egress) < 0) {
		free(rule.name);
		free(rule.text);
		return -ENOMEM;
	}

	uint32_t *bucket = bucket_for(egress, &rule);

	rule.next = *bucket;
	egress->rules[egress->count++] = rule;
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
		free(rule->name);
		free(rule->text);
	}
}

void egress_free(struct egress *egress)
{
	egress_truncate(egress, 0);
	free(egress->rules);
	free(egress->buckets);
}

bool egress_restricts(const struct egress *egress, size_t start)
{
	bool all_v4 = false, all_v6 = false;

	for (size_t i = start; i < egress->count && egress->rules[i].allow; i++) {
		const struct egress_rule *rule = &egress->rules[i];

		if (rule->first_port != 0 || rule->protocol) /* it covers only some traffic */
			continue;
		all_v4 |= rule->subnet.bits == IPV4_PREFIX_BITS && ip_is_v4(&rule->subnet.ip);
		all_v6 |= rule->subnet.bits == 0 && !ip_is_v4(&rule->subnet.ip);
		if (all_v4 && all_v6)
			return false;
	}
	return egress->count > start;
}

bool egress_rule_covers(const struct egress_rule *rule, uint16_t port, int protocol)
{
	return (!rule->protocol || rule->protocol == protocol) && port >= rule->first_port &&
	       port <= rule->last_port;
}

static bool matches(const struct egress_rule *rule, const struct address *to, int protocol,
		    bool is_host)
{
	if (rule->name || !egress_rule_covers(rule, to->port, protocol))
		return false;
	if (rule->subnet.bits == EGRESS_HOST)
		return is_host;
	return subnet_contains(&rule->subnet, &to->ip);
}

const struct egress_rule *egress_match(const struct egress *egress, size_t start,
				       const struct address *to, int protocol, bool is_host)
{
	const uint16_t ports[] = { 0, to->port }; /* the keys of a range, and of a single port */
	const struct egress_rule *first = NULL;

	if (egress->count == egress->of_length[EGRESS_NAME])
		return NULL;
	for (unsigned bits = 0; bits <= EGRESS_HOST; bits++) {
		if (egress->of_length[bits] == 0)
			continue;
		for (size_t i = 0; i < ARRAY_SIZE(ports); i++) {
			uint32_t link = egress->buckets[bucket_of(&to->ip, bits, ports[i])];

			/* A bucket lists its rules from the last to the first. */
			while (link > start) {
				const struct egress_rule *rule = &egress->rules[link - 1];

				if ((!first || rule < first) &&
				    matches(rule, to, protocol, is_host))
					first = rule;
				link = rule->next;
			}
		}
	}
	return first;
}

const struct egress_rule *egress_next_by_name(const struct egress *egress,
					      struct egress_cursor *cursor)
{
	while (egress->of_length[EGRESS_NAME] && cursor->key && *cursor->key) {
		if (!cursor->has_begun)
			cursor->link = egress->buckets[bucket_of_name(cursor->key)];
		cursor->has_begun = true;
		while (cursor->link) {
			const struct egress_rule *rule = &egress->rules[cursor->link - 1];

			cursor->link = rule->next;
			if (rule->name && strcmp(key_of(rule), cursor->key) == 0)
				return rule;
		}
		*cursor = (struct egress_cursor){ .key = strchr(cursor->key + 1, '.') };
	}
	return NULL;
}
