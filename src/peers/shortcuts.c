/* SPDX-License-Identifier: MIT */
#include "shortcuts.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include "base/cleanup.h"

static const char magic[16] = "b4ns peers 1\n";

/* A record starts with its key. */
static int compare(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct b4ns_endpoint));
}

int shortcuts_write(int fd, struct shortcut *peers, size_t count)
{
	const struct iovec parts[] = { { (void *)magic, sizeof(magic) },
				       { peers, count * sizeof(*peers) } };

	if (count)
		qsort(peers, count, sizeof(*peers), compare);

	ssize_t written = writev(fd, parts, ARRAY_SIZE(parts));
	if (written < 0)
		return -errno;
	return (size_t)written == parts[0].iov_len + parts[1].iov_len ? 0 : -ENOSPC;
}

void shortcuts_unmap(struct shortcut_table *table)
{
	if (table->entries)
		munmap((char *)table->entries - sizeof(magic),
		       sizeof(magic) + table->count * sizeof(struct shortcut));
	*table = (struct shortcut_table){ 0 };
}

int shortcuts_map(struct shortcut_table *table, int fd)
{
	struct stat st;

	shortcuts_unmap(table);
	if (fstat(fd, &st) < 0)
		return -errno;

	size_t size = st.st_size;
	if (size < sizeof(magic) || (size - sizeof(magic)) % sizeof(struct shortcut))
		return -EPROTO;

	const char *file = mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0);
	if (file == MAP_FAILED)
		return -errno;
	*table = (struct shortcut_table){ (const void *)(file + sizeof(magic)),
					  (size - sizeof(magic)) / sizeof(struct shortcut) };
	if (memcmp(file, magic, sizeof(magic)) == 0)
		return 0;
	shortcuts_unmap(table);
	return -EPROTO;
}

const struct shortcut *shortcuts_find(const struct shortcut_table *table,
				      const struct b4ns_endpoint *dialled)
{
	return table->count ? bsearch(dialled, table->entries, table->count,
				      sizeof(struct shortcut), compare)
			    : NULL;
}
