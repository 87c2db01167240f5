/* SPDX-License-Identifier: MIT */
/* Paths in /proc, and parsers for status, stat and fdinfo. */
#include "procfs.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "cleanup.h"
#include "file.h"

/* Field numbers in proc_pid_stat(5). */
enum {
	STAT_STATE = 3,
	STAT_PPID = 4,
	STAT_NUM_THREADS = 20,
	STAT_STARTTIME = 22
};

struct proc_path proc_path(pid_t pid, const char *name)
{
	struct proc_path path;

	snprintf(path.text, sizeof(path.text), "/proc/%d/%s", pid, name);
	return path;
}

struct proc_path proc_fd_path(int fd)
{
	struct proc_path path;

	snprintf(path.text, sizeof(path.text), "/proc/self/fd/%d", fd);
	return path;
}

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

	/*
	 * The kernel generates these files in one piece, so a short read is the end, without the
	 * further read that file_read would make.
	 */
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

uint64_t proc_inode(pid_t pid, const char *name)
{
	struct stat st;

	return stat(proc_path(pid, name).text, &st) < 0 ? 0 : st.st_ino;
}

int proc_status_number(pid_t pid, const char *key, int base, uint64_t *value)
{
	cleanup_close int file = proc_open(pid, O_RDONLY, "status");
	cleanup_free char *text = NULL;

	if (file < 0)
		return file;

	/* All of it, since the Groups line can push later ones beyond any fixed buffer. */
	int r = proc_read_all(file, &text);

	if (!text)
		return r;
	return proc_number(text, key, base, value) ? 0 : -ENODATA;
}

int proc_stat_read(pid_t pid, struct proc_stat *fields)
{
	uint64_t numbers[STAT_STARTTIME + 1];
	char text[1024];
	int r = file_read_head(AT_FDCWD, proc_path(pid, "stat").text, text, sizeof(text));

	if (r < 0)
		return r;

	/* The command name, in parentheses, may itself contain spaces and parentheses. */
	char *cursor = strrchr(text, ')');

	if (!cursor || strlen(cursor) < strlen(") S "))
		return -EPROTO;

	char state = cursor[2];

	cursor += strlen(") S ");
	for (int field = STAT_STATE + 1; field <= STAT_STARTTIME; field++)
		numbers[field] = strtoull(cursor, &cursor, 10);
	*fields = (struct proc_stat){
		.state = state,
		.parent = (pid_t)numbers[STAT_PPID],
		.threads = (unsigned)numbers[STAT_NUM_THREADS],
		.start_ticks = numbers[STAT_STARTTIME],
	};
	return 0;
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

void proc_program(pid_t pid, char name[PROC_PROGRAM_SIZE])
{
	char line[PROC_PROGRAM_SIZE + 1];
	int length = file_read_head(AT_FDCWD, proc_path(pid, "comm").text, line, sizeof(line));

	/* Only the last newline is the kernel's. */
	snprintf(name, PROC_PROGRAM_SIZE, "%.*s", length > 0 ? length - 1 : 0, line);
}
