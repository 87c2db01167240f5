/* SPDX-License-Identifier: MIT */
/* Strings that b4ns-oci builds: paths and flags. */
#pragma once

#include <stdarg.h>
#include <stdio.h>

#define SPACE " \t\r\n" /* between flags, and in JSON */

/* A new string, or NULL. */
__attribute__((format(printf, 1, 2))) static inline char *text_format(const char *format, ...)
{
	va_list args;
	char *text;

	va_start(args, format);
	if (vasprintf(&text, format, args) < 0)
		text = NULL;
	va_end(args);
	return text;
}
