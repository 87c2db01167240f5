/* SPDX-License-Identifier: MIT */
/*
 * Building block: carrying a socket's options over to its replacement (b4ns_sockopts_*).
 *
 * A program sets options before connect or bind, when its socket is not yet replaced. Reading
 * every option back would cost over a hundred system calls for each switch. So setsockopt is
 * trapped, and a record notes which options the program tried to set. The replay reads just those
 * from the old socket with getsockopt, and sets them on the new one. The values are thus the ones
 * that the kernel accepted, in the layout of this process and not of a 32-bit caller.
 *
 * There are two exceptions. The few options that most connections set are not trapped, and are
 * always read back. Write-only options cannot be read back, so the record holds their values.
 *
 * No option is dropped silently: if the old socket has one that cannot be carried, the replay
 * fails with EOPNOTSUPP. option_table.c says how each option is treated.
 */
#pragma once

#include <stdbool.h>

#include "b4ns.h"
#include "option_table.h"

#define UNKNOWN_MAX 8

/* The record of one socket. All zero is an empty record. */
struct b4ns_sockopts {
	uint64_t attempted[OPTION_TABLE_MAX / 64]; /* a bit for each index of option_table */
	struct write_only_option *write_only;	   /* on the heap, in the order of the calls */
	size_t write_only_count;
	struct {
		int level, name;
	} unknown[UNKNOWN_MAX];
	size_t unknown_count; /* UNKNOWN_MAX + 1 once the array has overflowed */
	bool write_only_lost; /* a value is missing from write_only, so a replay must fail */
};

/*
 * For a socket whose history is unknown: records the options in which it differs from `unused`, a
 * new socket of the same namespace. That namespace's defaults are thus not carried to another.
 */
int sockopts_record_changed(struct b4ns_sockopts *options, int sock, int unused);

/* Whether the record has something that sockopts_record_changed could not find out again. */
bool sockopts_must_be_kept(const struct b4ns_sockopts *options);

/* Whether option_is_carried holds for all that the program has tried to set. */
bool sockopts_are_all_carried(const struct b4ns_sockopts *options);

/* Forgets any attempt to set SO_BINDTODEVICE or SO_BINDTOIFINDEX. */
void sockopts_forget_device(struct b4ns_sockopts *options);

/* Makes a deep copy. `copy` must be empty. */
int sockopts_copy(const struct b4ns_sockopts *options, struct b4ns_sockopts *copy);

/* Whether the option at this index of option_table may have been set. options may be NULL. */
bool sockopts_may_have(const struct b4ns_sockopts *options, size_t index);

/* Copies those options of TCP's that the filter lets pass, and whose defaults are sysctls. */
int sockopts_copy_defaults(int from, int to);

/* Like b4ns_sockopts_replay, but only of the options that a socket of `domain` has. */
int sockopts_replay(const struct b4ns_sockopts *options, int domain, int from, int to,
		    struct b4ns_error *error);
