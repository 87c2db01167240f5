/* SPDX-License-Identifier: MIT */
/* A neighbour's file. It claims no loopback address, and what is read can be written back. */
#include "peers/announcement.h"

#include "base/address.h"
#include "fuzz.h"
#include "peers/token.h"

static int directory;
static uint64_t token;

struct list {
	size_t count;
	struct announced entries[ANNOUNCEMENT_MAX];
};

void prepare(void)
{
	directory = open(".", O_RDONLY | O_DIRECTORY);
	assert(token_acquire(directory, &token) >= 0);
}

static int collect(void *data, uint64_t owner, const struct announced *entry)
{
	struct list *list = data;
	const struct address local = address_from_endpoint(&entry->local);

	assert(owner == token && ip_is_routable(&local.ip));
	assert(entry->local.port && entry->host.port);
	list->entries[list->count++] = *entry;
	return 0;
}

void fuzz(char *input, size_t size)
{
	static struct list first, second;

	first.count = second.count = 0;
	put_file(token_file(token, ".json").text, input, size);
	assert(announcements_read(directory, collect, &first) == 0);
	assert(announcement_write(directory, token, first.entries, first.count) == 0);
	assert(announcements_read(directory, collect, &second) == 0);
	assert(first.count == second.count &&
	       !memcmp(first.entries, second.entries, first.count * sizeof(*first.entries)));
}
