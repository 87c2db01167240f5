/* SPDX-License-Identifier: MIT */
/* --learn: a --config file that allows what a run has reached. A process has only one. */
#pragma once

#include "event.h"
#include "output.h"

#define LEARN_RULES_MAX 10000

struct learn_file {
	int fd;		  /* its directory, or the stream itself; -1 without --learn */
	const char *name; /* in that directory, or NULL for a stream */
};

/* Finds out whether the file can be written, and leaves it as it is. */
int learn_open(struct learn_file *file, const struct output_path *output, struct b4ns_error *error);

/* Returns whether the file would now differ. */
bool learn_add(const struct event *event);

/* Replaces the file atomically. A stream is written only once. Logs a failure. */
void learn_write(struct learn_file *file);
