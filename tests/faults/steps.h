/* SPDX-License-Identifier: MIT */
/* What a runtime does with the library, apart from serving calls. */
#pragma once

#include <errno.h>
#include <sys/types.h>

/* The library claimed what is not so. No fault is injected with this errno. */
#define UNTRUE (-EDOM)

struct container {
	pid_t pid;
	int notify;
	unsigned traps;
};

/* Returns 0 or a negative errno, and keeps nothing. */
int step_run(const char *name, const struct container *container);
