/* SPDX-License-Identifier: MIT */
/* Refuses questions, and records answers. */
#include "filter.h"

#include <arpa/nameser.h>
#include <string.h>

#include "grants.h"
#include "message.h"
#include "policy/policy.h"
#include "reports.h"

bool filter_query(const struct filter *filter, uint8_t *message, size_t *length, int protocol,
		  const struct address *client)
{
	struct question question;

	if (!b4ns_policy_has_names(filter->rules))
		return true;
	/* Anything more, such as an update or a signature, could hold other names. */
	if (!query_parse(&question, message, *length)) {
		report_log(LOG_WARNING, "a DNS message is denied: with rules by name, only a plain "
					"query may leave");
		*length = query_turn_down(message, *length, REFUSED);
		return false;
	}
	if (b4ns_policy_allows_lookup(filter->rules, question.name)) {
		/* An EDNS option can hold any bytes, and some resolvers pass options on. */
		*length = query_drop_options(&question, message, *length);
		return true;
	}
	report_refused_name(filter->rules, question.name, protocol, client);
	/* After any other code, a resolver library would not go on to its next search domain. */
	*length = query_turn_down(message, *length, NXDOMAIN);
	return false;
}

static bool record_address(const struct filter *filter, const struct answer *answer,
			   const struct in6_addr *ip)
{
	const uint32_t now = lookups_now();

	for (size_t i = 0; i < answer->chain_length; i++) {
		const char *name = answer->chain[i];

		/* The program has asked for the first. The others matter only to a rule. */
		if (i > 0 && !policy_pattern_for(filter->rules, name))
			continue;
		if (!grants_add(filter->lookups, filter->rules, ip, name, now))
			return false;
	}
	return true;
}

bool filter_answer(const struct filter *filter, const uint8_t *message, size_t length,
		   const uint8_t *query, size_t query_length)
{
	struct question asked;
	struct answer answer;
	struct in6_addr ip;

	if (!filter->lookups || !answer_parse(&answer, message, length))
		return true;
	if (query &&
	    !(query_parse(&asked, query, query_length) && strcmp(asked.name, answer.chain[0]) == 0))
		return true;
	report_resolved_name(answer.chain[0]);
	while (answer_next_address(&answer, &ip)) {
		if (ip_is_scoped(&ip) || record_address(filter, &answer, &ip))
			continue;
		report_log(LOG_WARNING,
			   "the lookup of %s fails: within an hour, too many addresses have been "
			   "looked up for rules by name",
			   answer.chain[0]);
		return false;
	}
	return true;
}
