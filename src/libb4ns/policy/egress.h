/* SPDX-License-Identifier: MIT */
/*
 * --allow and --deny: a list in which the first match wins.
 *
 * A rule is filed in a hash table under its subnet, and its port if it has only
 * one. A lookup tries each prefix length that is in use, so its cost does not
 * grow with the list. A rule by name is filed under that name, or what follows
 * its asterisk, and a lookup tries the name and each of its suffixes.
 */
#pragma once

#include "base/address.h"

#define EGRESS_MAX 65536
#define EGRESS_HOST 129 /* in place of a prefix length: every address of the host */
#define EGRESS_NAME 130 /* likewise: the addresses that a name has been resolved to */

struct egress_rule {
	struct subnet subnet;
	uint16_t first_port, last_port;
	uint8_t protocol; /* IPPROTO_TCP, IPPROTO_UDP, or 0 for all */
	bool allow;
	uint32_t next; /* in its bucket: an index plus one, or 0 at the end */
	char *name;    /* with EGRESS_NAME: NAME or *.NAME, in lower case and with no final dot */
	char *text;    /* the flag, as the log shows it */
};

struct egress {
	struct egress_rule *rules;
	uint32_t *buckets; /* each links to its last rule, as `next` does */
	size_t count, capacity;
	size_t allows;			     /* how many of the rules are --allow */
	uint32_t of_length[EGRESS_NAME + 1]; /* how many rules have each prefix length */
};

/* Takes over rule.name and rule.text, even on failure. */
int egress_add(struct egress *egress, struct egress_rule rule);
/* Keeps only the first `count` rules. */
void egress_truncate(struct egress *egress, size_t count);
void egress_free(struct egress *egress);

/*
 * Whether the rules from the index `start` on deny some destination. It errs
 * towards true, as when many allowed subnets add up to everything.
 */
bool egress_restricts(const struct egress *egress, size_t start);

/* Whether the rule is for this port and protocol. */
bool egress_rule_covers(const struct egress_rule *rule, uint16_t port, int protocol);

/* The first rule by address that matches, from the index `start` on, or NULL. */
const struct egress_rule *egress_match(const struct egress *egress, size_t start,
				       const struct address *to, int protocol, bool is_host);

/* Start with the name, in lower case, as the key. */
struct egress_cursor {
	const char *key;
	bool has_begun;
	uint32_t link;
};

/* The next rule that matches the name, or NULL. Those with a longer name come first. */
const struct egress_rule *egress_next_by_name(const struct egress *egress,
					      struct egress_cursor *cursor);
