/* SPDX-License-Identifier: MIT */
/* The sockets of a trace, each with the calls that were made on it and its fate. */
#pragma once

#include "prediction.h"

struct life {
	int64_t socket; /* first, so that a number is a key */
	struct life *next;
	char protocol[WORD_MAX + 1];
	char *steps; /* the distinct calls in order: a class as a digit, a label and a NUL each */
	size_t steps_size, step_count;
	struct fate fate;
};

struct lives {
	struct scene scene;
	struct life *first, **last; /* in the order of the trace */
	size_t count;
	void *by_socket;
	cJSON *notes; /* an object: a sentence under the name of each event that matters */
};

/* Logs a failure, after which the lives must be cleared too. */
int lives_read(struct lives *lives, struct reader *reader, const struct b4ns_policy *policy);
void lives_clear(struct lives *lives);
