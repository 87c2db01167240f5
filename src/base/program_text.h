/* SPDX-License-Identifier: MIT */
/* Naming a container's process in a log. It chooses its name, which may hold any bytes. */
#pragma once

#include <stdio.h>

#include "procfs.h"

struct program_text {
	char text[PROC_PROGRAM_SIZE * sizeof("\\xNN") + sizeof("[2147483647]")];
};

/* NAME[PID], with all but visible ASCII as \xNN. */
static inline struct program_text program_text(const char *name, pid_t pid)
{
	struct program_text result;
	char *end = result.text;

	for (const unsigned char *c = (const unsigned char *)name; *c; c++)
		end += sprintf(end, *c <= ' ' || *c > '~' || *c == '\\' ? "\\x%02x" : "%c", *c);
	sprintf(end, "[%d]", pid);
	return result;
}
