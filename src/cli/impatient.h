/* SPDX-License-Identifier: MIT */
/* Writing to a file that others share, so that O_NONBLOCK cannot be set on it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* A write that a timer interrupts after 100 ms. Returns whether all was written. */
bool impatient_write(int fd, const void *data, size_t length);
