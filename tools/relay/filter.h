/* SPDX-License-Identifier: MIT */
/* Holds DNS messages against the rules by name. */
#pragma once

#include "relay/lookups.h"

struct filter {
	const struct b4ns_policy *rules;
	struct lookups *lookups; /* NULL if there can be no rules, and nobody wants names */
};

/*
 * Whether the message, of at least DNS_HEADER_SIZE bytes, may leave. If not, it becomes the
 * refusal. Either way *length may shrink. client is the socket that has sent it, for the report.
 */
bool filter_query(const struct filter *filter, uint8_t *message, size_t *length, int protocol,
		  const struct address *client);

/*
 * Records the addresses in an answer of one of the host's resolvers. `query` is NULL, or what that
 * must be the answer to. Returns false if there was no room, so that the answer must not be given.
 */
bool filter_answer(const struct filter *filter, const uint8_t *message, size_t length,
		   const uint8_t *query, size_t query_length);
