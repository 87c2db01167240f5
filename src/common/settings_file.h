/* SPDX-License-Identifier: MIT */
/*
 * Reading a --config file that someone may be saving. An editor truncates the
 * file and then writes it, and what is read in between would lift its rules.
 */
#pragma once

#include <stdbool.h>

#include "b4ns.h"

/* Applies the file, and tells whether it was empty. One that changes meanwhile is an error. */
int settings_file_apply(struct b4ns_policy *policy, const char *path, bool *empty,
			struct b4ns_error *error);

/*
 * For a file that is read at times which its writer does not choose. Waits while
 * it is empty and open for writing. Until *lease, which may be -1, is closed, nobody
 * can open it for writing.
 */
int settings_file_await(const char *path, int *lease, struct b4ns_error *error);

/* Replaces the contents of `copy` by the file's. */
int settings_file_copy(const char *path, int copy, struct b4ns_error *error);
/* Applies such a copy. An error names path. */
int settings_file_apply_copy(struct b4ns_policy *policy, const char *path, int copy,
			     struct b4ns_error *error);

bool settings_file_is_empty(int file);
