/* SPDX-License-Identifier: MIT */
/*
 * A DNS message, as a query and as an answer, under a rule for *.allowed.test. A query that may
 * leave spells that name on the wire and has no EDNS options. No loopback or multicast address is
 * recorded.
 */
#include <ctype.h>

#include "filter.h"
#include "fuzz.h"
#include "message.h"

#define EMPTY_OPT_SIZE_MAX 12 /* with a pointer for its owner */

static const char wire_suffix[] = "\7allowed\4test";
static struct filter filter;

void prepare(void)
{
	struct b4ns_policy *rules;

	assert(b4ns_policy_new(&rules) == 0);
	assert(b4ns_policy_set(rules, "allow", "*.allowed.test", NULL) == 0);
	filter = (struct filter){ .rules = rules, .lookups = calloc(1, sizeof(struct lookups)) };
}

static void check_name(const char *name)
{
	assert(strlen(name) <= 253);
	assert(!name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-_.?")]);
	assert(*name != '.' && !strstr(name, ".."));
}

static void check_query(const char *input, size_t size)
{
	cleanup_free uint8_t *message = memcpy(malloc(size), input, size);
	size_t length = size;
	bool may_leave =
		filter_query(&filter, message, &length, IPPROTO_UDP, &(struct address){ 0 });
	struct question question;

	assert(length >= DNS_HEADER_SIZE && length <= size);
	if (!may_leave) {
		assert(!memcmp(message, input, 2) && (message[2] & 0x80) && (message[3] & 0x0f));
		return;
	}
	/* Of what is left, only the length of the options may have changed. */
	assert(!memcmp(message, input, length == size ? size : length - sizeof(uint16_t)));
	assert(query_parse(&question, message, length));
	assert(length - question.end <= EMPTY_OPT_SIZE_MAX);
	check_name(question.name);

	const char *suffix = input + question.end - 4 - sizeof(wire_suffix);

	for (size_t i = 0; i < sizeof(wire_suffix); i++)
		assert(tolower((unsigned char)suffix[i]) == wire_suffix[i]);
}

static void check_answer(const char *input, size_t size)
{
	cleanup_free uint8_t *message = memcpy(malloc(size), input, size);
	struct answer answer;
	struct address address = { 0 };

	if (!filter_answer(&filter, message, size, NULL, 0) ||
	    !answer_parse(&answer, message, size))
		return;
	for (size_t i = 0; i < answer.chain_length; i++)
		check_name(answer.chain[i]);
	while (answer_next_address(&answer, &address.ip)) {
		const struct b4ns_endpoint endpoint = address_to_endpoint(&address);
		char name[B4NS_NAME_SIZE];

		assert(memmem(input, size, ip_bytes(&address.ip), ip_size(&address.ip)));
		if (lookups_next(filter.lookups, &endpoint, &(size_t){ 0 }, name))
			assert(!ip_is_scoped(&address.ip));
	}
}

void fuzz(char *input, size_t size)
{
	if (size < DNS_HEADER_SIZE)
		return;
	check_query(input, size);
	check_answer(input, size);
}
