/* SPDX-License-Identifier: MIT */
/* What this process has, counted to find leaks. */
#pragma once

struct holdings {
	long memory, mappings, descriptors, processes;
};

struct holdings holdings_now(void);
/* The first that differs, or NULL. */
const char *holdings_leak(const struct holdings *before, const struct holdings *after);
