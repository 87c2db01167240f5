/* SPDX-License-Identifier: MIT */
#pragma once

#include "b4ns.h"

/* Writes the message, if there is an error to write to, and returns code (a negative errno). */
int error_set(struct b4ns_error *error, int code, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
