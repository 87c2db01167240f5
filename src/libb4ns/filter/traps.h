/* SPDX-License-Identifier: MIT */
/*
 * The rules of the filter. The BPF program, the OCI profile and the map of
 * call numbers all derive from them.
 *
 * libseccomp has no order among overlapping rules, and runtimes turn two
 * conditions on one argument into alternatives. So a condition is written as
 * disjoint cubes: a cube fixes some bits of each argument, which is one masked
 * comparison. It never looks at the upper 32 bits, which the kernel ignores in
 * an int and the caller may fill as it likes.
 */
#pragma once

#include <stdbool.h>

#include "b4ns.h"
#include "syscalls.h"

#define TRAPS_ALL                                                                                  \
	(B4NS_TRAP_CORE | B4NS_TRAP_NAMES | B4NS_TRAP_LANDLOCK | B4NS_TRAP_UNIX | B4NS_TRAP_UDP |  \
	 B4NS_TRAP_KILLABLE | B4NS_TRAP_SOCKET | B4NS_TRAP_DUP)
#define CUBE_ARGS 6

struct cube {
	uint32_t mask[CUBE_ARGS];
	uint32_t value[CUBE_ARGS];
};

struct cubes {
	size_t count;
	struct cube items[192];
};

/* Narrows cube to its part within other. False, and no change, if there is none. */
bool cube_intersect(struct cube *cube, const struct cube *other);

/* Moves the part of `from` that is within region to `to` (or NULL). -E2BIG: too many pieces. */
int cubes_move(struct cubes *from, struct cubes *to, const struct cube *region);

struct trap {
	const char *name;
	unsigned group; /* the B4NS_TRAP_ bits that ask for it */
	enum syscall_kind kind;
	int refusal;	  /* the errno that the filter answers with, or 0 to notify */
	struct cube when; /* empty for always */
	struct cube also; /* or empty: reported too; as SYSCALL_PASS_THROUGH if `when` tests
			     argument 0 */
};

/* Ends with a NULL name. */
extern const struct trap trap_table[];

struct trap_arch {
	const char *name; /* as in an OCI profile */
	uint32_t token;	  /* libseccomp's */
	uint32_t audit;	  /* the kernel's, in a notification */
	bool compat;
};

/* Every entry into this kernel. Ends with a NULL name. */
extern const struct trap_arch trap_arches[];

/* Divides all arguments of the call into those that the trap catches and those that pass. */
int trap_divide(const struct trap *trap, unsigned traps, struct cubes *caught,
		struct cubes *passed);

/* -EINVAL unless a filter can be made of these bits. */
int traps_check(unsigned traps, struct b4ns_error *error);

/* The word that records the traps in listenerMetadata. */
struct traps_word {
	char text[64];
} traps_word(unsigned traps);

/* Cuts that word out of metadata, and returns the traps that it names: 0 if there is none. */
int traps_cut_word(char *metadata, struct b4ns_error *error);
