/* SPDX-License-Identifier: MIT */
/* Keeps the list of denials. The file is not mapped, so a full disk cannot raise SIGBUS. */
#include "denials.h"

#include <string.h>
#include <unistd.h>

#include "status.h"

static bool is_same(const struct event *a, const struct event *b)
{
	return a->kind == b->kind && a->protocol == b->protocol &&
	       address_equal(&a->address, &b->address) &&
	       strncmp(a->name, b->name, sizeof(a->name)) == 0 &&
	       strncmp(a->program, b->program, sizeof(a->program)) == 0;
}

void denials_add(const struct event *event)
{
	static struct denial list[DENIALS_KEPT];
	static int file = -1;
	size_t at = 0;

	if (file < 0) {
		file = status_open_beside(DENIALS_SUFFIX);
		/* An earlier worker may have left some. */
		if (file < 0 || pread(file, list, sizeof(list), 0) < 0)
			return;
	}
	while (at < DENIALS_KEPT - 1 && list[at].count && !is_same(&list[at].latest, event))
		at++;

	const uint64_t count = is_same(&list[at].latest, event) ? list[at].count : 0;

	memmove(list + 1, list, at * sizeof(*list));
	list[0] = (struct denial){ .count = count + 1, .latest = *event };
	(void)!pwrite(file, list, (at + 1) * sizeof(*list), 0);
}
