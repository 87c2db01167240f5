/* SPDX-License-Identifier: MIT */
/* Formats a struct b4ns_error. */
#include "error.h"

#include <stdarg.h>
#include <stdio.h>

int error_set(struct b4ns_error *error, int code, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	errno = -code;
	if (error)
		vsnprintf(error->message, sizeof(error->message), format, args);
	va_end(args);
	return code;
}
