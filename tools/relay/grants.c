/* SPDX-License-Identifier: MIT */
/* Chooses the slot for each record. */
#include "grants.h"

#include <string.h>
#include <sys/param.h>

#include "policy/policy.h"

/* Of names that have one address and match the same rules. More would only slow each connect. */
#define ALIKE_NAMES 8
#define NO_SLOT SIZE_MAX

struct search {
	size_t same;		   /* has this very record */
	size_t unused;		   /* the first */
	size_t alike, alike_count; /* the idlest with this address and these rules */
};

static bool is_idler(const struct lookups *table, size_t index, size_t other)
{
	return other == NO_SLOT || table->slots[index].used < table->slots[other].used;
}

static struct search search(const struct lookups *table, const struct b4ns_policy *rules,
			    const struct in6_addr *ip, const char *name, uint32_t now)
{
	struct search found = { .same = NO_SLOT, .unused = NO_SLOT, .alike = NO_SLOT };
	const char *pattern = policy_pattern_for(rules, name);
	const size_t first = lookups_first_slot(ip);

	for (size_t place = 0; place < LOOKUPS_PROBES; place++) {
		const size_t index = (first + place) % LOOKUPS_MAX;
		const struct lookup_slot *slot = &table->slots[index];
		const bool is_live = lookup_is_live(slot, now);

		if (!is_live && found.unused == NO_SLOT)
			found.unused = index;
		if (slot->version == 0)
			break;
		if (!is_live || !ip_equal(&slot->ip, ip))
			continue;
		if (strcmp(table->names[index], name) == 0) {
			found.same = index;
			break;
		}
		/* One pattern always gives the same pointer. */
		if (slot->used == LOOKUP_PERMANENT ||
		    policy_pattern_for(rules, table->names[index]) != pattern)
			continue;
		found.alike_count++;
		if (is_idler(table, index, found.alike))
			found.alike = index;
	}
	return found;
}

/* The idlest record that may be displaced. */
static size_t find_spare(const struct lookups *table, const struct b4ns_policy *rules,
			 const struct in6_addr *ip, uint32_t now)
{
	const size_t first = lookups_first_slot(ip);
	size_t spare = NO_SLOT;

	for (size_t place = 0; place < LOOKUPS_PROBES; place++) {
		const size_t index = (first + place) % LOOKUPS_MAX;
		const uint32_t used = table->slots[index].used;

		if (!is_idler(table, index, spare))
			continue;
		if (!policy_pattern_for(rules, table->names[index]) ||
		    used < now - GRANT_SAFE_SECONDS)
			spare = index;
	}
	return spare;
}

bool grants_add(struct lookups *table, const struct b4ns_policy *rules, const struct in6_addr *ip,
		const char *name, uint32_t used)
{
	const uint32_t now = lookups_now();
	const struct search found = search(table, rules, ip, name, now);

	table->has_permanent |= used == LOOKUP_PERMANENT;
	if (found.same != NO_SLOT) {
		table->slots[found.same].used = MAX(table->slots[found.same].used, used);
		return true;
	}

	size_t index = found.alike_count >= ALIKE_NAMES ? found.alike : found.unused;

	if (index == NO_SLOT)
		index = find_spare(table, rules, ip, now);
	if (index == NO_SLOT)
		return !policy_pattern_for(rules, name);
	lookups_write(table, index, ip, name, used);
	return true;
}

void grants_drop_permanent(struct lookups *table)
{
	for (size_t i = 0; table->has_permanent && i < LOOKUPS_MAX; i++)
		if (table->slots[i].used == LOOKUP_PERMANENT)
			table->slots[i].used = 0;
}
