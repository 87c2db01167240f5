/* SPDX-License-Identifier: MIT */
/* Runs compiled filters on made-up calls, since rules do not show what libseccomp makes of them. */
#pragma once

#include <linux/filter.h>
#include <seccomp.h>

#include "unit.h"

#define ALL_TRAPS                                                                                  \
	(B4NS_TRAP_CORE | B4NS_TRAP_NAMES | B4NS_TRAP_UNIX | B4NS_TRAP_UDP | B4NS_TRAP_SOCKET |    \
	 B4NS_TRAP_DUP | B4NS_TRAP_EARLY)

struct program {
	size_t length;
	struct sock_filter code[BPF_MAXINSNS];
};

struct call {
	const char *name;
	uint32_t arch; /* libseccomp's token */
	struct seccomp_data data;
};

/* A context for every architecture that b4ns knows, on whichever machine. */
scmp_filter_ctx bpf_context(uint32_t default_action);

/* Releases ctx. */
void bpf_compile(struct program *program, scmp_filter_ctx ctx);

/* Returns the action. *cacheable (or NULL): the kernel can tell it from the number alone. */
uint32_t bpf_run(const struct program *program, const struct call *call, bool *cacheable);

/* Visits each call of each architecture, many times if its arguments can matter. */
void for_each_call(void (*visit)(const struct call *call));

/* What b4ns should do with a call, worked out without its table of traps. */
uint32_t expected_action(const struct call *call, unsigned traps);

#define expect_action(call, got, wanted)                                                           \
	expect((got) == (wanted), "%s(%#llx, %#llx, %#llx, %#llx) on %#x gives %#x, not %#x",      \
	       (call)->name, (call)->data.args[0], (call)->data.args[1], (call)->data.args[2],     \
	       (call)->data.args[3], (call)->arch, got, wanted)

bool is_one_of(const char *name, const char *spaced_names);
