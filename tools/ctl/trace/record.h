/* SPDX-License-Identifier: MIT */
/*
 * The lines of a trace. b4nsctl(1) defines the format, which every later
 * release must still read: no name or meaning in record.c may change.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>

#include "base/address.h"

#define WORD_MAX 32
#define ABSTRACT_MAX 214 /* two hex digits for each byte of a name in sun_path */

enum call_class {
	CLASS_CREATION,
	CLASS_CONFIGURATION,
	CLASS_CONNECTION,
	CLASS_STATUS,
	CLASS_DERIVATION,
	CLASS_COMMUNICATION,
	CLASS_CLOSE,
	CLASS_COUNT,
};

extern const char *const class_names[CLASS_COUNT];

/* A call on a socket, or else an event. A member that a line lacks is 0 or empty. */
struct record {
	char call[WORD_MAX + 1], event[WORD_MAX + 1], protocol[WORD_MAX + 1];
	enum call_class class;
	int64_t pid, tid, socket, result, parent, listener;
	int64_t level, option, length, value, flags, port;
	char address[INET6_ADDRSTRLEN], abstract[ABSTRACT_MAX + 1];
};

/* Copies a string into an array. */
#define SET_TEXT(member, text) snprintf(member, sizeof(member), "%s", text)

static inline bool record_is(const struct record *record, const char *call)
{
	return !strcmp(record->call, call);
}

/* The IP address and port of the call. False, and no change, if it has none. */
bool record_address(const struct record *record, struct address *address);
/* Whether a setsockopt gives a value other than zero. Only an int's value is in the trace. */
bool record_enables_option(const struct record *record);

/* Each line is one write. After a failure, which is logged, error is set and no more is written. */
struct writer {
	const char *path;
	int fd;
	int error;
};

void record_write_header(struct writer *writer);
void record_write(struct writer *writer, const struct record *record);

struct reader {
	const char *path;
	FILE *file;
	size_t line;
	bool started, ended; /* the header, and the "end" event, have been read */
};

/* 1: a record. 0: there are no more. Otherwise a negative errno, which is logged. */
int record_read(struct reader *reader, struct record *record);
