/* SPDX-License-Identifier: MIT */
/* A peer table. A lookup gives no other address's record, and misses none once it is sorted. */
#include "peers/shortcuts.h"

#include "base/endpoint.h"
#include "fuzz.h"

static void look_up_all(const struct peer_table *table, bool sorted)
{
	for (size_t i = 0; i < table->count; i++) {
		const struct peer *found = peers_find(table, &table->peers[i].dialled);

		assert(found ? endpoint_same(&found->dialled, &table->peers[i].dialled) : !sorted);
	}
}

void fuzz(char *input, size_t size)
{
	cleanup_close int given = open(put_file("given", input, size), O_RDONLY);
	cleanup_close int rewritten = open(put_file("rewritten", "", 0), O_RDWR);
	struct peer_table table = { 0 };

	if (peers_map(&table, given) < 0) {
		assert(!table.peers && !table.count);
		return;
	}
	look_up_all(&table, false);

	const size_t count = table.count;

	assert(count * sizeof(struct peer) < size);
	memcpy(input, table.peers, count * sizeof(struct peer));
	assert(peers_write(rewritten, (struct peer *)input, count) == 0);
	assert(peers_map(&table, rewritten) == 0 && table.count == count);
	look_up_all(&table, true);
	peers_unmap(&table);
}
