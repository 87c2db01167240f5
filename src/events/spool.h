/* SPDX-License-Identifier: MIT */
/* The lines of --events that their reader has not taken yet. */
#pragma once

#include "event.h"

#define SPOOL_BYTES_MAX (64 << 20)

struct spool {
	int output; /* or -1 without --events */
	char *bytes;
	size_t start, end, capacity;
	uint64_t lost; /* events since the last line that said so */
	bool has_warned;
};

void spool_add(struct spool *spool, const struct event *event);
bool spool_is_empty(const struct spool *spool);
/* Writes what the output has room for. */
void spool_write(struct spool *spool);
