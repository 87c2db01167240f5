/* SPDX-License-Identifier: MIT */
/* A peer table. A lookup gives no other address's record, and misses none once it is sorted. */
#include "peers/shortcuts.h"

#include "fuzz.h"

static void look_up_all(const struct shortcut_table *table, bool sorted)
{
	for (size_t i = 0; i < table->count; i++) {
		const struct shortcut *found =
			shortcuts_find(table, &table->entries[i].destination);

		assert(found ? !memcmp(&found->destination, &table->entries[i].destination,
				       sizeof(found->destination))
			     : !sorted);
	}
}

void fuzz(char *input, size_t size)
{
	cleanup_close int given = open(put_file("given", input, size), O_RDONLY);
	cleanup_close int rewritten = open(put_file("rewritten", "", 0), O_RDWR);
	struct shortcut_table table = { 0 };

	if (shortcuts_map(&table, given) < 0) {
		assert(!table.entries && !table.count);
		return;
	}
	look_up_all(&table, false);

	const size_t count = table.count;

	assert(count * sizeof(struct shortcut) < size);
	memcpy(input, table.entries, count * sizeof(struct shortcut));
	assert(shortcuts_write(rewritten, (struct shortcut *)input, count) == 0);
	assert(shortcuts_map(&table, rewritten) == 0 && table.count == count);
	look_up_all(&table, true);
	shortcuts_unmap(&table);
}
