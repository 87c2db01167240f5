/* SPDX-License-Identifier: MIT */
/*
 * The trap table: which system calls the seccomp filter reports to b4ns, and which it refuses.
 * The BPF program (filter.c), the OCI profile (profile.c, merge.c) and the map from a notification
 * back to its call (syscalls.c) all derive from it.
 */
#pragma once

#include <stdbool.h>

#include "b4ns.h"
#include "cubes.h"
#include "syscalls.h"

#define TRAPS_ALL                                                                                  \
	(B4NS_TRAP_CORE | B4NS_TRAP_NAMES | B4NS_TRAP_LANDLOCK | B4NS_TRAP_UNIX | B4NS_TRAP_UDP |  \
	 B4NS_TRAP_KILLABLE | B4NS_TRAP_SOCKET | B4NS_TRAP_DUP | B4NS_TRAP_EARLY |                 \
	 B4NS_TRAP_ACCEPT)

struct trap {
	const char *name; /* of the system call */
	unsigned group;	  /* the B4NS_TRAP_ bits that ask for it */
	enum syscall_kind kind;
	int fail_with;	  /* the errno that the filter returns, or 0 to notify */
	struct cube when; /* the arguments that it catches; by default, all */
	/* Further values of argument 0 that it catches, as SYSCALL_PASS_THROUGH. */
	struct cube or_when;
};

/* Ends with a NULL name. */
extern const struct trap trap_table[];

/* A system call ABI, which libseccomp and OCI call an architecture. */
struct trap_arch {
	const char *name; /* as in an OCI profile */
	uint32_t token;	  /* libseccomp's */
	uint32_t audit;	  /* the kernel's, in a notification */
	bool compat;	  /* not the native ABI: its pointers have 32 bits */
};

/* Every ABI that a process can use on this kernel. Ends with a NULL name. */
extern const struct trap_arch trap_arches[];

/* Divides all possible arguments of the call into those that the trap catches and the rest. */
int trap_divide(const struct trap *trap, unsigned traps, struct cubes *caught,
		struct cubes *passed);

/* -EINVAL unless a filter can be made of these bits. */
int traps_check(unsigned traps, struct b4ns_error *error);
