/* SPDX-License-Identifier: MIT */
/*
 * The files that a user names for us to write. A container may be able to write to their
 * directories, so they are opened before it starts, and never through a symbolic link that an
 * earlier run may have left.
 */
#pragma once

#include <stdbool.h>

#include "b4ns.h"

struct output_path {
	const char *flag; /* for messages */
	const char *path;
	/*
	 * An engine starts the container again with the same flags, and nobody looks on. So no
	 * directory may be a symbolic link either, and /dev/fd has no meaning.
	 */
	bool is_strict;
};

/* Opens a file to append to, which it may create. /dev/stdout and /dev/fd/N are duplicated. */
int output_open(const struct output_path *output, struct b4ns_error *error);

/* Whether the path can only be written to, and not replaced: a FIFO, a device or a descriptor. */
bool output_is_stream(const struct output_path *output);

/* Returns the directory of a file that is to be replaced, and sets *name to its last component. */
int output_open_directory(const struct output_path *output, const char **name,
			  struct b4ns_error *error);

/* Sets the message for this negative errno, and returns that. */
int output_error(const struct output_path *output, int code, struct b4ns_error *error);
