/* SPDX-License-Identifier: MIT */
/* The trap table as a BPF program. */
#pragma once

#include <linux/filter.h>
#include <seccomp.h>
#include <stdbool.h>

#include "b4ns.h"

/* filter.c: program->filter is to be freed. */
int filter_compile(unsigned traps, struct sock_fprog *program, struct b4ns_error *error);
/* Its two steps. The first does not look at the rules that ctx has already. */
int filter_add_traps(scmp_filter_ctx ctx, unsigned traps);
int filter_export(scmp_filter_ctx ctx, struct sock_fprog *program);

/*
 * install.c: confines the calling thread, and returns the notify descriptor. flags is 0 or
 * B4NS_NO_NEW_PRIVS. Clears the bits of *traps that have no effect. Async-signal-safe.
 */
int filter_load(const struct sock_fprog *program, unsigned *traps, unsigned flags,
		struct b4ns_error *error);
