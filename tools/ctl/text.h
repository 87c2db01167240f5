/* SPDX-License-Identifier: MIT */
/* New strings, to be freed. b4nsctl exits if memory runs out, so none is NULL. */
#pragma once

#include <stdarg.h>
#include <stdio.h>

#include "cli/out_of_memory.h"

__attribute__((format(printf, 1, 2), returns_nonnull)) static inline char *
text_format(const char *format, ...)
{
	va_list args;
	char *text;

	va_start(args, format);
	if (vasprintf(&text, format, args) < 0)
		text = NULL;
	va_end(args);
	return exit_if_null(text);
}

#define text_copy(text) text_format("%s", text)
