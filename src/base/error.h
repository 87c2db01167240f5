/* SPDX-License-Identifier: MIT */
#pragma once

#include <errno.h>
#include <stdbool.h>

#include "b4ns.h"

/* Writes the message, if there is an error to write to, and returns code (a negative errno). */
int error_set(struct b4ns_error *error, int code, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* Whether we lacked memory or descriptors, which says nothing of what was asked for. */
static inline bool error_is_shortage(int code)
{
	return code == -ENOMEM || code == -EMFILE || code == -ENFILE;
}
