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
 * Waits while the file is empty and open for writing, or fails with -EAGAIN. Nobody can
 * then open it for writing until *lease, which may stay -1, is closed.
 */
int settings_file_wait_for_writer(const char *path, int *lease, struct b4ns_error *error);

/* A file's text. It is in memory, since RLIMIT_FSIZE applies even to a memfd. */
struct settings_copy {
	size_t length;
	char text[];
};

/* An empty copy in memory that is shared across fork, or NULL. */
struct settings_copy *settings_copy_new(void);
void settings_copy_free(struct settings_copy **copy);

/* Replaces the contents of `copy` by the file's. */
int settings_file_copy(const char *path, struct settings_copy *copy, struct b4ns_error *error);
