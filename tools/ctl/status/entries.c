/* SPDX-License-Identifier: MIT */
#include "entries.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "cli/log.h"
#include "ctl.h"
#include "peers/token.h"
#include "process.h"

#define ENTRY_BYTES_MAX (32 << 20)

/* The text at *cursor, which moves past it, or NULL if it does not end in time. */
static const char *next_text(const char **cursor, const char *end)
{
	const char *text = *cursor, *nul = memchr(text, 0, end - text);

	*cursor = nul ? nul + 1 : end;
	return nul ? text : NULL;
}

static int parse(struct status_entry *entry, size_t size)
{
	struct status_port record;

	if (size < sizeof(entry->head))
		return -EAGAIN;
	memcpy(&entry->head, entry->file, sizeof(entry->head));
	if (entry->head.version != STATUS_VERSION)
		return entry->head.version ? -EPROTONOSUPPORT : -EAGAIN;
	if (entry->head.ports > size / sizeof(record) || entry->file[size - 1])
		return -EBADMSG;

	const char *cursor = entry->file + sizeof(entry->head), *end = entry->file + size;

	entry->ports = exit_if_null(calloc(entry->head.ports + 1, sizeof(*entry->ports)));
	for (size_t i = 0; i < entry->head.ports; i++) {
		if ((size_t)(end - cursor) <= sizeof(record))
			return -EBADMSG;
		memcpy(&record, cursor, sizeof(record));
		cursor += sizeof(record);

		const char *path = next_text(&cursor, end);

		entry->ports[i] = (struct b4ns_port){ record.protocol, record.port, record.host,
						      path && *path ? path : NULL };
	}
	entry->id = next_text(&cursor, end);
	entry->reason = next_text(&cursor, end);
	entry->command = cursor;
	entry->end = end;
	return entry->reason ? 0 : -EBADMSG;
}

/* -EAGAIN: it is still being written. */
static int load(struct status_entry *entry, int directory, const char *name)
{
	cleanup_close int fd =
		openat(directory, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	uint32_t version = 0;
	struct stat st;

	/* The size is final only once there is a version. */
	if (fd < 0 || pread(fd, &version, sizeof(version), 0) < 0 || fstat(fd, &st) < 0)
		return -errno;
	if (!version)
		return -EAGAIN;
	if (st.st_size > ENTRY_BYTES_MAX)
		return -EFBIG;
	entry->file = exit_if_null(malloc(st.st_size + 1));

	int size = or_errno(read(fd, entry->file, st.st_size));

	return size < 0 ? size : parse(entry, size);
}

static void entry_clear(struct status_entry *entry)
{
	free(entry->file);
	free(entry->ports);
}

static void consider(struct entries *entries, int directory, const char *name)
{
	uint64_t token = strtoull(name, NULL, 16);

	if (strcmp(name, token_file(token, ".lock").text) != 0)
		return;

	struct status_entry entry = { .served = token_is_held(directory, token) };
	bool unlocked = !entry.served && !errno;
	int r = load(&entry, directory, name);

	entry.first_alive = r == 0 && process_lives(entry.head.pid, entry.head.made_ms);
	if (r == 0 && (entry.served || entry.first_alive)) {
		entries->list = exit_if_null(
			reallocarray(entries->list, entries->count + 1, sizeof(entry)));
		entries->list[entries->count++] = entry;
		return;
	}
	if (r == -EPROTONOSUPPORT)
		log_warning("leaving out %s/%s, which is from another release of b4ns: use its "
			    "b4nsctl",
			    STATUS_DIR, name);
	else if (unlocked)
		token_remove_files(directory, token);
	else if (r < 0 && r != -EAGAIN && r != -ENOENT)
		log_warning("leaving out %s/%s: %s", STATUS_DIR, name, strerror(-r));
	entry_clear(&entry);
}

static int oldest_first(const void *a, const void *b)
{
	const struct status_head *x = a, *y = b;

	return (x->made_ms > y->made_ms) - (x->made_ms < y->made_ms);
}

int entries_read(struct entries *entries)
{
	struct b4ns_error error;
	cleanup_close int directory = runtime_dir_open(STATUS_DIR, &error);

	if (directory < 0)
		return log_failure(directory, "%s", error.message);

	DIR *listing = exit_if_null(fdopendir(take_fd(&directory)));

	for (const struct dirent *file; (file = readdir(listing));)
		consider(entries, dirfd(listing), file->d_name);
	closedir(listing);
	if (entries->count)
		qsort(entries->list, entries->count, sizeof(*entries->list), oldest_first);
	return 0;
}

void entries_clear(struct entries *entries)
{
	for (size_t i = 0; i < entries->count; i++)
		entry_clear(&entries->list[i]);
	free(entries->list);
}
