/* SPDX-License-Identifier: MIT */
/* DNS messages (RFC 1035), as far as rules by name need them. Nothing here makes a system call. */
#pragma once

#include "base/address.h"

#define DNS_HEADER_SIZE 12
#define DNS_CHAIN_MAX 16

/*
 * A name is in lower case, with no final dot. A byte that no rule could have, such as a dot within
 * a label, is a question mark.
 */
struct question {
	char name[B4NS_NAME_SIZE];
	size_t end;	       /* its offset in the message */
	size_t options_length; /* of the EDNS options, with which the message ends */
};

/*
 * The addresses of an answer are those of the last name in the chain of CNAMEs from its question.
 */
struct answer {
	char chain[DNS_CHAIN_MAX][B4NS_NAME_SIZE];
	size_t chain_length;
	/* For answer_next_address. */
	const uint8_t *message;
	size_t length, offset;
	unsigned remaining;
};

/* Of a message of at least DNS_HEADER_SIZE bytes. */
bool message_is_response(const uint8_t *message);

/* Whether it is a standard query with one question, and nothing more but an OPT record. */
bool query_parse(struct question *question, const uint8_t *message, size_t length);

/* Cuts the EDNS options off a query that query_parse has accepted, and returns the new length. */
size_t query_drop_options(const struct question *question, uint8_t *message, size_t length);

/* Makes a query of at least DNS_HEADER_SIZE bytes its own answer, and returns the new length. */
size_t query_turn_down(uint8_t *message, size_t length, int rcode);

/* Whether it is a response without an error. It must outlast `answer`. */
bool answer_parse(struct answer *answer, const uint8_t *message, size_t length);
bool answer_next_address(struct answer *answer, struct in6_addr *ip);
