/* SPDX-License-Identifier: MIT */
/*
 * Adds to the table of lookups. A record whose name an egress rule matches is a grant. No flood
 * displaces a grant that has been used within the last hour.
 */
#pragma once

#include "relay/lookups.h"

#define GRANT_SAFE_SECONDS 3600

/* used is lookups_now, or LOOKUP_PERMANENT. Returns false if a grant found no room. */
bool grants_add(struct lookups *table, const struct b4ns_policy *rules, const struct in6_addr *ip,
		const char *name, uint32_t used);

/* Gives up the records that were added with LOOKUP_PERMANENT. */
void grants_drop_permanent(struct lookups *table);
