/* SPDX-License-Identifier: MIT */
/* The DEST of --allow and --deny. */
#pragma once

#include "policy.h"

/* The state of parsing one comma-separated value. Start with all zero. */
struct destination_list {
	char before_port[B4NS_NAME_SIZE + 8]; /* of the last item, if that ended in a port */
	char message[B4NS_NAME_SIZE + 64];
};

/* Adds the item's rules, and may modify it. Returns NULL, or what is wrong with it. */
const char *destination_parse(struct b4ns_policy *policy, struct destination_list *list, bool allow,
			      char *item);
