/* SPDX-License-Identifier: MIT */
/* All that Debian's builds of our dependencies need of glibc and musl lacks. Nothing is checked. */
#define _GNU_SOURCE 1
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

/* Defines glibc's __NAME_chk, whose parameters end with a format, as a call with ap. */
#define CHECKED(name, call, ...)                                                                   \
	int checked_##name(__VA_ARGS__, const char *format, ...) __asm__("__" #name "_chk");       \
	int checked_##name(__VA_ARGS__, const char *format, ...)                                   \
	{                                                                                          \
		va_list ap;                                                                        \
		va_start(ap, format);                                                              \
		int r = call;                                                                      \
		va_end(ap);                                                                        \
		return r;                                                                          \
	}

CHECKED(printf, vprintf(format, ap), int flag)
CHECKED(fprintf, vfprintf(file, format, ap), FILE *file, int flag)
CHECKED(asprintf, vasprintf(text, format, ap), char **text, int flag)
CHECKED(sprintf, vsprintf(text, format, ap), char *text, int flag, size_t room)
CHECKED(snprintf, vsnprintf(text, size, format, ap), char *text, size_t size, int flag, size_t room)

int checked_vsnprintf(char *text, size_t size, int flag, size_t room, const char *format,
		      va_list ap) __asm__("__vsnprintf_chk");
int checked_vsnprintf(char *text, size_t size, int flag, size_t room, const char *format,
		      va_list ap)
{
	return vsnprintf(text, size, format, ap);
}

void checked_longjmp(sigjmp_buf target, int value) __asm__("__longjmp_chk");
void checked_longjmp(sigjmp_buf target, int value)
{
	siglongjmp(target, value);
}
