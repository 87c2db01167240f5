/* SPDX-License-Identifier: MIT */
/*
 * Sets of system call arguments, in a form that every runtime compiles alike.
 *
 * libseccomp has no order among overlapping rules, and runc turns two conditions on one argument
 * into alternatives. So a set is written as disjoint cubes. As in Boolean logic, a cube fixes some
 * bits and leaves the rest free, which is one SCMP_CMP_MASKED_EQ for each argument. It never tests
 * the upper 32 bits: the kernel ignores them in an int, so the caller can fill them as it likes.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define CUBE_ARGS 6

/* The calls with (args[i] & mask[i]) == value[i] for every i. All zero matches every call. */
struct cube {
	uint32_t mask[CUBE_ARGS];
	uint32_t value[CUBE_ARGS];
};

/* A union of disjoint cubes. */
struct cubes {
	size_t count;
	struct cube items[192];
};

/* Narrows `cube` to its intersection with `other`. False, and no change, if that is empty. */
bool cube_intersect(struct cube *cube, const struct cube *other);

bool cubes_overlap(const struct cubes *cubes, const struct cube *region);

/* Moves the part of `from` that is within `region` to `to` (or NULL). -E2BIG: too many cubes. */
int cubes_move(struct cubes *from, struct cubes *to, const struct cube *region);
