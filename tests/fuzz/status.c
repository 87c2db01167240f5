/* SPDX-License-Identifier: MIT */
/* A status file. Every text of an entry lies within it, and a served one is never removed. */
#include "fuzz.h"
#include "peers/token.h"
#include "status/entries.h"

static char *path;

void prepare(void)
{
	cleanup_free char *here = getcwd(NULL, 0);
	struct b4ns_error error;
	uint64_t token;

	setenv("XDG_RUNTIME_DIR", here, true);
	assert(token_acquire(runtime_dir_open(STATUS_DIR, &error), &token) >= 0);
	assert(asprintf(&path, "b4ns/%s/%s", STATUS_DIR, token_file(token, ".lock").text) > 0);
}

static bool is_within(const struct status_entry *entry, const char *text)
{
	return text >= entry->file + sizeof(entry->head) && text + strlen(text) < entry->end;
}

void fuzz(char *input, size_t size)
{
	struct entries entries = { 0 };

	put_file(path, input, size);
	assert(entries_read(&entries) == 0 && entries.count <= 1 && access(path, F_OK) == 0);
	if (entries.count) {
		const struct status_entry *entry = entries.list;

		assert(entry->end == entry->file + size);
		assert(is_within(entry, entry->id) && is_within(entry, entry->reason));
		for (size_t i = 0; i < entry->head.ports; i++)
			assert(!entry->ports[i].path || is_within(entry, entry->ports[i].path));
		for (const char *word = entry->command; word < entry->end; word += strlen(word) + 1)
			assert(is_within(entry, word));
	}
	entries_clear(&entries);
}
