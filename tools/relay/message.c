/* SPDX-License-Identifier: MIT */
/*
 * The C library's dn_expand is not used: musl's does not tell a dot within a label from one between
 * labels, so one name could pass for another.
 */
#include "message.h"

#include <arpa/nameser.h>
#include <string.h>

#define WIRE_NAME_SIZE 255
#define POINTER 0xc0 /* the top bits of a label's length */
#define TYPE_OPT 41

/* The offsets of the header's fields. */
enum {
	FLAGS = 2,
	RCODE = 3,
	QUESTIONS = 4,
	ANSWERS = 6,
	AUTHORITIES = 8,
	ADDITIONALS = 10
};

#define FLAG_RESPONSE 0x80
#define FLAG_OPCODE 0x78
#define FLAG_RECURSION_DESIRED 0x01
#define RCODE_RECURSION_AVAILABLE 0x80
#define RCODE_MASK 0x0f

struct reader {
	const uint8_t *message;
	size_t length, offset;
};

struct record {
	char owner[B4NS_NAME_SIZE];
	unsigned type, class;
	size_t data, data_length; /* an offset */
};

static unsigned read_16(const uint8_t *bytes)
{
	return bytes[0] << 8 | bytes[1];
}

static char name_character(uint8_t byte)
{
	if (byte >= 'A' && byte <= 'Z')
		return (char)(byte + 'a' - 'A');
	if ((byte >= 'a' && byte <= 'z') || (byte >= '0' && byte <= '9') || byte == '-' ||
	    byte == '_')
		return (char)byte;
	return '?';
}

/*
 * A pointer must lead to before the labels that it follows, and past the header, so it cannot loop.
 */
static bool read_name(struct reader *reader, char *name)
{
	size_t at = reader->offset, start = at, written = 0;
	bool has_jumped = false;

	for (unsigned steps = 0; at < reader->length && steps < WIRE_NAME_SIZE; steps++) {
		const size_t length = reader->message[at];

		if (length >= POINTER) {
			if (at + 2 > reader->length)
				return false;
			if (!has_jumped)
				reader->offset = at + 2;
			has_jumped = true;
			at = read_16(reader->message + at) & ~(POINTER << 8);
			if (at >= start || at < DNS_HEADER_SIZE)
				return false;
			start = at;
			continue;
		}
		at++;
		if (length == 0) {
			name[written ? written - 1 : 0] = '\0';
			if (!has_jumped)
				reader->offset = at;
			return true;
		}
		if ((length & POINTER) || at + length > reader->length ||
		    written + length + 1 >= WIRE_NAME_SIZE)
			return false;
		for (size_t i = 0; i < length; i++)
			name[written++] = name_character(reader->message[at++]);
		name[written++] = '.';
	}
	return false;
}

/* The next `count` bytes, or NULL. */
static const uint8_t *take(struct reader *reader, size_t count)
{
	if (count > reader->length - reader->offset)
		return NULL;
	reader->offset += count;
	return reader->message + reader->offset - count;
}

static bool read_record(struct reader *reader, struct record *record)
{
	const uint8_t *fixed = read_name(reader, record->owner) ? take(reader, RRFIXEDSZ) : NULL;

	if (!fixed)
		return false;
	record->type = read_16(fixed);
	record->class = read_16(fixed + 2);
	record->data_length = read_16(fixed + 8);
	record->data = reader->offset;
	return take(reader, record->data_length);
}

/* Of a standard query or its response. */
static bool read_question(struct reader *reader, char *name)
{
	const uint8_t *header = take(reader, DNS_HEADER_SIZE);

	return header && !(header[FLAGS] & FLAG_OPCODE) && read_16(header + QUESTIONS) == 1 &&
	       read_name(reader, name) && take(reader, QFIXEDSZ);
}

bool message_is_response(const uint8_t *message)
{
	return message[FLAGS] & FLAG_RESPONSE;
}

bool query_parse(struct question *question, const uint8_t *message, size_t length)
{
	struct reader reader = { .message = message, .length = length };
	struct record option = { 0 };

	if (!read_question(&reader, question->name) || message_is_response(message) ||
	    read_16(message + ANSWERS) || read_16(message + AUTHORITIES))
		return false;
	question->end = reader.offset;

	const unsigned additionals = read_16(message + ADDITIONALS);

	if (additionals == 1 &&
	    !(read_record(&reader, &option) && option.type == TYPE_OPT && !*option.owner))
		return false;
	question->options_length = option.data_length;
	return additionals <= 1 && reader.offset == length;
}

size_t query_drop_options(const struct question *question, uint8_t *message, size_t length)
{
	if (question->options_length == 0)
		return length;
	length -= question->options_length;
	/* The OPT record now ends with its RDLENGTH. */
	memset(message + length - INT16SZ, 0, INT16SZ);
	return length;
}

size_t query_turn_down(uint8_t *message, size_t length, int rcode)
{
	struct reader reader = { .message = message, .length = length };
	char name[B4NS_NAME_SIZE];
	const bool has_question = read_question(&reader, name);

	message[FLAGS] = FLAG_RESPONSE | (message[FLAGS] & (FLAG_OPCODE | FLAG_RECURSION_DESIRED));
	message[RCODE] = RCODE_RECURSION_AVAILABLE | rcode;
	memset(message + QUESTIONS, 0, DNS_HEADER_SIZE - QUESTIONS);
	message[QUESTIONS + 1] = has_question;
	return has_question ? reader.offset : DNS_HEADER_SIZE;
}

/* Finds the next record of the answer section that belongs to the end of the chain. */
static bool next_record(struct answer *answer, struct record *record)
{
	struct reader reader = { answer->message, answer->length, answer->offset };

	while (answer->remaining > 0 && read_record(&reader, record)) {
		answer->remaining--;
		answer->offset = reader.offset;
		if (record->class == C_IN &&
		    strcmp(record->owner, answer->chain[answer->chain_length - 1]) == 0)
			return true;
	}
	return false;
}

/* Adds the target of the last name's CNAME, if it has one. The records may be in any order. */
static bool extend_chain(struct answer *answer)
{
	struct record record;

	while (next_record(answer, &record)) {
		struct reader target = { answer->message, record.data + record.data_length,
					 record.data };

		if (record.type == T_CNAME &&
		    read_name(&target, answer->chain[answer->chain_length])) {
			answer->chain_length++;
			return true;
		}
	}
	return false;
}

bool answer_parse(struct answer *answer, const uint8_t *message, size_t length)
{
	struct reader reader = { .message = message, .length = length };
	bool has_grown = true;

	if (!read_question(&reader, answer->chain[0]) || !message_is_response(message) ||
	    (message[RCODE] & RCODE_MASK) != NOERROR)
		return false;
	answer->message = message;
	answer->length = length;
	answer->chain_length = 1;
	for (;;) {
		answer->offset = reader.offset;
		answer->remaining = read_16(message + ANSWERS);
		if (!has_grown || answer->chain_length == DNS_CHAIN_MAX)
			return true;
		has_grown = extend_chain(answer);
	}
}

bool answer_next_address(struct answer *answer, struct in6_addr *ip)
{
	struct record record;

	while (next_record(answer, &record)) {
		const bool is_v4 =
			record.type == T_A && record.data_length == sizeof(struct in_addr);
		const bool is_v6 = record.type == T_AAAA && record.data_length == sizeof(*ip);

		if (is_v4 || is_v6) {
			*ip = ip_from_bytes(is_v4 ? AF_INET : AF_INET6,
					    answer->message + record.data);
			return true;
		}
	}
	return false;
}
