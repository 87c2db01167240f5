/* SPDX-License-Identifier: MIT */
/* Callbacks for tsearch(3), and for qsort and bsearch. */
#pragma once

#include <search.h>
#include <stdint.h>

/* For structures whose first member is a socket's inode number, as a uint64_t. */
static inline int compare_inodes(const void *a, const void *b)
{
	const uint64_t *x = a, *y = b;

	return (*x > *y) - (*x < *y);
}

/* For tdestroy, on a tree that does not own its items. */
static inline void keep_item(void *item)
{
	(void)item;
}
