/* SPDX-License-Identifier: MIT */
/*
 * Reading a file into memory, within a bound. What is read is followed by a NUL, so text is a
 * string. Each returns the length or a negative errno, and sets *data, to be freed, only on
 * success.
 */
#pragma once

#include <stddef.h>

/* Reads from the current offset to the end, of a pipe too. -EFBIG: there is more than `limit`. */
int file_read(int fd, size_t limit, char **data);

/* The same, for openat(directory, path, O_RDONLY | O_CLOEXEC | flags). */
int file_read_at(int directory, const char *path, int flags, size_t limit, char **data);

/* Reads as much of the start as fits, in one read. On failure, text is "". Async-signal-safe. */
int file_read_head(int directory, const char *path, char *text, size_t size);

/* Reads a file that a person may have edited, and applies text_normalise. */
int file_read_text(const char *path, size_t limit, char **text);

/*
 * Removes a UTF-8 byte order mark, and turns CRLF and CR into LF, in place. text has room for a NUL
 * after `length` bytes. Returns the new length, or -EILSEQ if there is a NUL within, as in UTF-16.
 */
int text_normalise(char *text, size_t length);

/* For text that is read a line at a time. */
const char *text_skip_bom(const char *text);
