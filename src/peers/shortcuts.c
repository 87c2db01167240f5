/* SPDX-License-Identifier: MIT */
/* Writing, mapping and searching a table of shortcuts. */
#include "shortcuts.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include "base/cleanup.h"

static const char magic[16] = "b4ns peers 1\n";

static size_t file_size(size_t count)
{
	return sizeof(magic) + count * sizeof(struct shortcut);
}

/* A record starts with its destination, so either argument may be a bare endpoint. */
static int compare(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct b4ns_endpoint));
}

int shortcuts_write(int fd, struct shortcut *entries, size_t count)
{
	const struct iovec parts[] = {
		{ .iov_base = (void *)magic, .iov_len = sizeof(magic) },
		{ .iov_base = entries, .iov_len = count * sizeof(*entries) },
	};

	if (count)
		qsort(entries, count, sizeof(*entries), compare);

	ssize_t written = writev(fd, parts, ARRAY_SIZE(parts));

	if (written < 0)
		return -errno;
	return (size_t)written == file_size(count) ? 0 : -ENOSPC;
}

void shortcuts_unmap(struct shortcut_table *table)
{
	if (table->entries)
		munmap((char *)table->entries - sizeof(magic), file_size(table->count));
	*table = (struct shortcut_table){ 0 };
}

int shortcuts_map(struct shortcut_table *table, int fd)
{
	struct stat st;

	shortcuts_unmap(table);
	if (fstat(fd, &st) < 0)
		return -errno;

	size_t size = st.st_size;

	if (size < sizeof(magic) || (size - sizeof(magic)) % sizeof(struct shortcut) != 0)
		return -EPROTO;

	char *file = mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0);

	if (file == MAP_FAILED)
		return -errno;
	if (memcmp(file, magic, sizeof(magic)) != 0) {
		munmap(file, size);
		return -EPROTO;
	}
	table->entries = (const void *)(file + sizeof(magic));
	table->count = (size - sizeof(magic)) / sizeof(struct shortcut);
	return 0;
}

const struct shortcut *shortcuts_find(const struct shortcut_table *table,
				      const struct b4ns_endpoint *destination)
{
	if (!table->count)
		return NULL;
	return bsearch(destination, table->entries, table->count, sizeof(struct shortcut), compare);
}
