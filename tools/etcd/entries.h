/* SPDX-License-Identifier: MIT */
/* A set of etcd's keys with their values, for looking up and for walking in a stable order. */
#pragma once

#include <sys/queue.h>

#include "keys.h"

/* The first member of each item of a set. */
struct mapping {
	struct address key; /* first, so that the tree compares entries and bare keys alike */
	struct address host;
	LIST_ENTRY(mapping) link;
};

struct entries {
	void *tree;		   /* tsearch(3) */
	LIST_HEAD(, mapping) list; /* the newest first */
	size_t count;
};

/* The body may remove the item. */
#define entries_for_each(item, set)                                                                \
	for (struct mapping *next_ = LIST_FIRST(&(set)->list);                                     \
	     ((item) = (void *)next_) && (next_ = LIST_NEXT(next_, link), true);)

void *entries_find(const struct entries *set, const struct address *key);
/* Adds a zeroed item of that size, under a key that the set lacks. */
void *entries_add(struct entries *set, const struct address *key, size_t size);
void entries_remove(struct entries *set, struct mapping *entry);
