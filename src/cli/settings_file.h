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

/* A file's text. It is in memory, since RLIMIT_FSIZE applies even to a memfd. */
struct settings_copy {
	size_t length;
	char text[];
};

/* An empty one, which children share, or NULL. */
struct settings_copy *settings_copy_new(void);
void settings_copy_free(struct settings_copy **copy);

/* Replaces the contents of `copy` by the file's. */
int settings_file_copy(const char *path, struct settings_copy *copy, struct b4ns_error *error);
