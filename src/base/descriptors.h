/* SPDX-License-Identifier: MIT */
/* The process's descriptor table as a whole. */
#pragma once

#include <stddef.h>

/*
 * Fills any gap among 0, 1 and 2, so that a log line cannot land in a socket
 * that happened to get number 2. The fillers are close-on-exec.
 */
int descriptors_fill_standard(void);

/* Closes a standard descriptor, and puts a filler at its number. */
void descriptors_silence(int fd);

/* Closes all above 2 but those in keep, where a negative entry stands for none. */
void descriptors_close_others(const int *keep, size_t count);

/* Raises the soft limit to the hard one. */
void descriptors_raise_limit(void);
