/* SPDX-License-Identifier: MIT */
/* Keeps each item in both a tree and a list. */
#include "entries.h"

#include <search.h>
#include <string.h>

#include "cli/out_of_memory.h"

static int compare_keys(const void *a, const void *b)
{
	const struct address *x = a, *y = b;

	if (x->port != y->port)
		return x->port - y->port;
	return memcmp(x->ip.s6_addr, y->ip.s6_addr, sizeof(x->ip.s6_addr));
}

void *entries_find(const struct entries *set, const struct address *key)
{
	void **node = tfind(key, &set->tree, compare_keys);

	return node ? *node : NULL;
}

void *entries_add(struct entries *set, const struct address *key, size_t size)
{
	struct mapping *entry = exit_if_null(calloc(1, size));

	entry->key = *key;
	exit_if_null(tsearch(entry, &set->tree, compare_keys));
	LIST_INSERT_HEAD(&set->list, entry, link);
	set->count++;
	return entry;
}

void entries_remove(struct entries *set, struct mapping *entry)
{
	tdelete(entry, &set->tree, compare_keys);
	LIST_REMOVE(entry, link);
	set->count--;
	free(entry);
}
