/* SPDX-License-Identifier: MIT */
/* Intersection and difference of sets of system call arguments. See cubes.h. */
#include "cubes.h"

#include "base/cleanup.h"

bool cube_intersect(struct cube *cube, const struct cube *other)
{
	for (int arg = 0; arg < CUBE_ARGS; arg++)
		if ((cube->value[arg] ^ other->value[arg]) & cube->mask[arg] & other->mask[arg])
			return false;
	for (int arg = 0; arg < CUBE_ARGS; arg++) {
		cube->mask[arg] |= other->mask[arg];
		cube->value[arg] |= other->value[arg];
	}
	return true;
}

bool cubes_overlap(const struct cubes *cubes, const struct cube *region)
{
	for (size_t i = 0; i < cubes->count; i++) {
		struct cube cube = cubes->items[i];

		if (cube_intersect(&cube, region))
			return true;
	}
	return false;
}

static int cubes_add(struct cubes *cubes, const struct cube *cube)
{
	if (cubes->count == ARRAY_SIZE(cubes->items))
		return -E2BIG;
	cubes->items[cubes->count++] = *cube;
	return 0;
}

/*
 * Adds the part of `cube` that is outside `region`. Each bit that only the region fixes splits the
 * cube in two: the half with the other value is outside, and the remaining half is split further.
 */
static int add_outside(struct cubes *cubes, struct cube cube, const struct cube *region)
{
	for (int arg = 0; arg < CUBE_ARGS; arg++) {
		for (uint32_t bit = 1U << 31; bit; bit >>= 1) {
			if (!(bit & region->mask[arg] & ~cube.mask[arg]))
				continue;
			cube.mask[arg] |= bit;
			cube.value[arg] |= bit & ~region->value[arg];
			if (cubes_add(cubes, &cube) < 0)
				return -E2BIG;
			cube.value[arg] ^= bit;
		}
	}
	return 0;
}

int cubes_move(struct cubes *from, struct cubes *to, const struct cube *region)
{
	/* Backwards, so that the cubes which are added on the way are not visited. */
	for (size_t i = from->count; i-- > 0;) {
		struct cube whole = from->items[i], inside = whole;

		if (!cube_intersect(&inside, region))
			continue;
		from->items[i] = from->items[--from->count];
		if (add_outside(from, whole, region) < 0)
			return -E2BIG;
		if (to && cubes_add(to, &inside) < 0)
			return -E2BIG;
	}
	return 0;
}
