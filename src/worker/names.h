/* SPDX-License-Identifier: MIT */
/* A worker's part in rules by name: it shows the library what b4ns-relay has recorded. */
#pragma once

#include "relay/lookups.h"

struct names {
	bool wanted;	       /* set by the caller: see every lookup, even without rules by name */
	struct lookups *table; /* or NULL */
	int fd;		       /* the table's, or the negative errno that has prevented one */
};

/* In the keeper. Makes the table, if this policy or a reload could need it. */
int names_share(struct names *names, const struct b4ns_policy *policy, struct b4ns_error *error);
/* Fails if the rules are by name, and the lookups cannot be seen. */
int names_check(const struct names *names, const struct b4ns_policy *rules,
		struct b4ns_error *error);
/* In each worker, and after each reload. */
void names_serve(const struct names *names, struct b4ns_context *context,
		 const struct b4ns_policy *rules);
void names_release(struct names *names);
