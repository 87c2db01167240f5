/* SPDX-License-Identifier: MIT */
/* Error messages for the caller of the public API. */
#pragma once

#include <errno.h>
#include <stdbool.h>

#include "b4ns.h"

/* Writes the message unless error is NULL, and returns code, a negative errno, whose text is %m. */
int error_set(struct b4ns_error *error, int code, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* error_set for a fixed message. Async-signal-safe. */
int error_copy(struct b4ns_error *error, int code, const char *message);
/* The same, and it appends the errno's text. */
int error_copy_errno(struct b4ns_error *error, int code, const char *message);

/* Whether we ran out of memory or descriptors, so the request itself may have been fine. */
static inline bool error_is_shortage(int code)
{
	return code == -ENOMEM || code == -EMFILE || code == -ENFILE;
}
