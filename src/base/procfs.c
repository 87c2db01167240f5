/* SPDX-License-Identifier: MIT */
#include "procfs.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "cleanup.h"

int proc_open(pid_t tid, int flags, const char *name_format, ...)
{
	char path[64];
	int prefix = snprintf(path, sizeof(path), "/proc/%d/", tid);
	va_list args;

	va_start(args, name_format);
	vsnprintf(path + prefix, sizeof(path) - prefix, name_format, args);
	va_end(args);
	return or_errno(open(path, flags | O_CLOEXEC));
}

int proc_read(int fd, char *text, size_t size)
{
	int length = or_errno(pread(fd, text, size - 1, 0));

	text[length < 0 ? 0 : length] = '\0';
	return length;
}

int proc_read_all(int fd, char **text)
{
	cleanup_free char *buffer = NULL;
	size_t length = 0;

	/* The files that we read are made in one piece, so a short read is the end. */
	for (size_t size = 4096;; size *= 4) {
		char *grown = realloc(buffer, size);

		if (!grown)
			return -ENOMEM;
		buffer = grown;

		ssize_t n = pread(fd, buffer + length, size - 1 - length, (off_t)length);
		if (n < 0)
			return -errno;
		length += n;
		if (length < size - 1)
			break;
	}
	buffer[length] = '\0';
	*text = take_pointer(buffer);
	return 0;
}

const char *proc_field(const char *text, const char *key)
{
	const char *at = strstr(text, key);

	return at ? at + strlen(key) : NULL;
}

/* Parses the number after key, and moves the cursor past it. */
static bool next_number(const char **cursor, const char *key, int base, uint64_t *value)
{
	const char *start = proc_field(*cursor, key);
	char *end;

	if (!start)
		return false;
	*value = strtoull(start, &end, base);
	*cursor = end;
	return end != start;
}

bool proc_number(const char *text, const char *key, int base, uint64_t *value)
{
	return next_number(&text, key, base, value);
}

bool fdinfo_parse(const char *text, struct fdinfo *info)
{
	return next_number(&text, "\nflags:", 8, &info->flags) &&
	       next_number(&text, "\nmnt_id:", 10, &info->mount) &&
	       next_number(&text, "\nino:", 10, &info->inode);
}

int fdinfo_read(int fd, struct fdinfo *info)
{
	char text[128];
	int r = proc_read(fd, text, sizeof(text));

	if (r < 0)
		return r;
	return fdinfo_parse(text, info) ? 0 : -EPROTO;
}

int fdinfo_open_own(int fd)
{
	char path[64];

	snprintf(path, sizeof(path), "/proc/thread-self/fdinfo/%d", fd);
	return or_errno(open(path, O_RDONLY | O_CLOEXEC));
}

int fdinfo_of_own(int fd, struct fdinfo *info)
{
	cleanup_close int file = fdinfo_open_own(fd);

	return file < 0 ? file : fdinfo_read(file, info);
}

bool epoll_line_next(const char **cursor, struct epoll_line *line)
{
	return next_number(cursor, "\ntfd:", 10, &line->number) &&
	       next_number(cursor, "events:", 16, &line->events) &&
	       next_number(cursor, "data:", 16, &line->data) &&
	       next_number(cursor, "ino:", 16, &line->inode) &&
	       next_number(cursor, "sdev:", 16, &line->device);
}
