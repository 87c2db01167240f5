/* SPDX-License-Identifier: MIT */
/* Formats a struct b4ns_error. */
#include "error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#ifdef __GLIBC__ /* whose strerror takes a lock to translate */
#define describe_errno strerrordesc_np
#else
#define describe_errno strerror
#endif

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

static void append(struct b4ns_error *error, const char *text)
{
	size_t used = strlen(error->message);
	size_t length = strnlen(text, sizeof(error->message) - 1 - used);

	memcpy(error->message + used, text, length);
	error->message[used + length] = '\0';
}

int error_copy(struct b4ns_error *error, int code, const char *message)
{
	if (!error)
		return code;
	error->message[0] = '\0';
	append(error, message);
	return code;
}

int error_copy_errno(struct b4ns_error *error, int code, const char *message)
{
	if (!error)
		return code;
	error_copy(error, code, message);
	append(error, ": ");
	append(error, describe_errno(-code) ?: "unknown error");
	return code;
}
