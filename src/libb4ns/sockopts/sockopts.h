/* SPDX-License-Identifier: MIT */
#pragma once

#include <stdbool.h>

#include "b4ns.h"
#include "option_table.h"

#define UNKNOWN_MAX 8

/* All zero is an empty record. */
struct b4ns_sockopts {
	uint64_t touched[OPTION_TABLE_MAX / 64];
	struct write_only_option *write_only;
	size_t write_only_count;
	struct {
		int level, name;
	} unknown[UNKNOWN_MAX];
	size_t unknown_count; /* past UNKNOWN_MAX once one was lost */
	bool write_only_lost;
};

/* Records every option that can be read and carried: for a socket whose history is unknown. */
void sockopts_record_all(struct b4ns_sockopts *options, int sock);

/* Whether the record has something that sockopts_record_all could not find out again. */
bool sockopts_must_be_kept(const struct b4ns_sockopts *options);

/* Into an empty record. */
int sockopts_copy(const struct b4ns_sockopts *options, struct b4ns_sockopts *copy);
/* Whether the option at this index of the table may have been set. options may be NULL. */
bool sockopts_may_have(const struct b4ns_sockopts *options, size_t index);

/* b4ns_sockopts_replay, of those options that a socket of `domain` has. */
int sockopts_replay(const struct b4ns_sockopts *options, int domain, int from, int to,
		    struct b4ns_error *error);
