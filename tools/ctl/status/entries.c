/* SPDX-License-Identifier: MIT */
/* Reads the status files, whose format is in worker/status.h. */
#include "entries.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "cli/log.h"
#include "cli/out_of_memory.h"
#include "peers/token.h"
#include "process.h"

#define ENTRY_BYTES_MAX (32 << 20)

/* Returns the string at *cursor and moves past it, or NULL if it has no NUL before `end`. */
static const char *next_string(const char **cursor, const char *end)
{
	const char *string = *cursor;
	const char *nul = memchr(string, '\0', end - string);

	if (!nul)
		return NULL;
	*cursor = nul + 1;
	return string;
}

static int parse_port(struct b4ns_port *port, const char **cursor, const char *end)
{
	struct status_port stored;

	if ((size_t)(end - *cursor) <= sizeof(stored))
		return -EBADMSG;
	memcpy(&stored, *cursor, sizeof(stored));
	*cursor += sizeof(stored);

	const char *path = next_string(cursor, end);

	if (!path)
		return -EBADMSG;
	*port = (struct b4ns_port){
		.protocol = stored.protocol,
		.port = stored.port,
		.host = stored.host,
		.path = *path ? path : NULL,
	};
	return 0;
}

static int parse_entry(struct status_entry *entry, size_t size)
{
	struct status_head *head = &entry->head;

	if (size < sizeof(*head))
		return -EAGAIN;
	memcpy(head, entry->file, sizeof(*head));
	if (head->version == 0)
		return -EAGAIN;
	if (head->version != STATUS_VERSION)
		return -EPROTONOSUPPORT;
	if (head->ports > size / sizeof(struct status_port) || entry->file[size - 1] != '\0')
		return -EBADMSG;
	head->left_alone[sizeof(head->left_alone) - 1] = '\0';

	const char *cursor = entry->file + sizeof(*head);

	entry->end = entry->file + size;
	entry->ports = exit_if_null(calloc(head->ports + 1, sizeof(*entry->ports)));
	for (size_t i = 0; i < head->ports; i++) {
		int r = parse_port(&entry->ports[i], &cursor, entry->end);

		if (r < 0)
			return r;
	}
	entry->id = next_string(&cursor, entry->end);
	entry->reason = next_string(&cursor, entry->end);
	entry->bundle = next_string(&cursor, entry->end);
	entry->forwarder_note = next_string(&cursor, entry->end);
	entry->command = cursor;
	return entry->id && entry->reason && entry->bundle && entry->forwarder_note ? 0 : -EBADMSG;
}

/* -EAGAIN: the file is still being written. -EPROTONOSUPPORT: it has another version. */
static int read_entry(struct status_entry *entry, int directory, const char *name)
{
	cleanup_close int fd =
		openat(directory, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	uint32_t version = 0;

	/* The keeper writes the version last, so read it first: what follows is then complete. */
	if (fd < 0 || pread(fd, &version, sizeof(version), 0) < 0)
		return -errno;
	if (version == 0)
		return -EAGAIN;

	int size = file_read(fd, ENTRY_BYTES_MAX, &entry->file);

	return size < 0 ? size : parse_entry(entry, size);
}

#define TERMINATE(array) ((array)[sizeof(array) - 1] = '\0')

/* There is no file before the first denial. */
static void read_denials(struct status_entry *entry, int directory, uint64_t token)
{
	cleanup_close int fd = openat(directory, token_file(token, DENIALS_SUFFIX).text,
				      O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);

	if (fd < 0 || read(fd, entry->denials, sizeof(entry->denials)) < 0)
		return;
	for (size_t i = 0; i < DENIALS_KEPT; i++) {
		TERMINATE(entry->denials[i].latest.program);
		TERMINATE(entry->denials[i].latest.name);
		TERMINATE(entry->denials[i].latest.reason);
	}
}

static void entry_clear(struct status_entry *entry)
{
	free(entry->name);
	free(entry->file);
	free(entry->ports);
}

static void append(struct entries *entries, const struct status_entry *entry)
{
	entries->list =
		exit_if_null(reallocarray(entries->list, entries->count + 1, sizeof(*entry)));
	entries->list[entries->count++] = *entry;
}

/* Adds the file's container if that still runs, and removes the file if it has ended. */
static void visit_file(struct entries *entries, int directory, const char *name)
{
	uint64_t token = strtoull(name, NULL, 16);

	if (strcmp(name, token_file(token, ".lock").text) != 0)
		return;

	struct status_entry entry = { .served = token_is_held(directory, token) };
	/* token_is_held sets errno if it could not tell. */
	bool surely_unlocked = !entry.served && errno == 0;
	int r = read_entry(&entry, directory, name);

	if (r == 0) {
		entry.first_process_runs = process_runs_since(entry.head.pid, entry.head.made_ms);
		if (entry.served || entry.first_process_runs) {
			read_denials(&entry, directory, token);
			append(entries, &entry);
			return;
		}
	}
	if (r == -EPROTONOSUPPORT)
		log_warning("leaving out %s/%s, which is from another release of b4ns: use its "
			    "b4nsctl",
			    STATUS_DIR, name);
	else if (surely_unlocked)
		token_remove_files(directory, token);
	else if (r < 0 && r != -EAGAIN && r != -ENOENT)
		log_warning("leaving out %s/%s: %s", STATUS_DIR, name, strerror(-r));
	entry_clear(&entry);
}

static int oldest_first(const void *a, const void *b)
{
	const struct status_entry *x = a, *y = b;

	return (x->head.made_ms > y->head.made_ms) - (x->head.made_ms < y->head.made_ms);
}

int entries_read(struct entries *entries)
{
	struct b4ns_error error;
	int directory = runtime_dir_open(STATUS_DIR, &error);

	if (directory < 0)
		return log_failure(directory, "%s", error.message);

	DIR *listing = exit_if_null(fdopendir(directory));

	for (const struct dirent *file; (file = readdir(listing));)
		visit_file(entries, directory, file->d_name);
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
