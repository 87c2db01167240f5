/* SPDX-License-Identifier: MIT */
#include "process.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cleanup.h"

/* Fields of /proc/PID/stat, as proc(5) numbers them. */
enum {
	STAT_STATE = 3,
	STAT_PARENT = 4,
	STAT_THREADS = 20,
	STAT_STARTED = 22,
};

struct path process_path(pid_t pid, const char *name)
{
	struct path path;

	snprintf(path.text, sizeof(path.text), "/proc/%d/%s", pid, name);
	return path;
}

int read_start(int directory, const char *name, char *text, size_t size)
{
	cleanup_close int fd = or_errno(openat(directory, name, O_RDONLY | O_CLOEXEC));
	int length = fd < 0 ? fd : or_errno(read(fd, text, size - 1));

	text[length < 0 ? 0 : length] = '\0';
	return length;
}

uint64_t process_inode(pid_t pid, const char *name)
{
	struct stat st;

	return stat(process_path(pid, name).text, &st) < 0 ? 0 : st.st_ino;
}

uint32_t process_network(pid_t pid)
{
	return process_inode(pid, "net/dev");
}

bool process_read(pid_t pid, struct process *process)
{
	int64_t numbers[STAT_STARTED + 1];
	char text[1024];

	read_start(AT_FDCWD, process_path(pid, "stat").text, text, sizeof(text));

	/* The name before it may hold any character. */
	char *cursor = strrchr(text, ')');

	if (!cursor || strlen(cursor) < sizeof(") S"))
		return false;

	bool zombie = cursor[2] == 'Z';

	cursor += sizeof(") S");
	for (int field = STAT_STATE + 1; field <= STAT_STARTED; field++)
		numbers[field] = strtoll(cursor, &cursor, 10);
	process->parent = (pid_t)numbers[STAT_PARENT];
	process->started_ms = numbers[STAT_STARTED] * 1000 / sysconf(_SC_CLK_TCK);
	return !zombie || numbers[STAT_THREADS] > 1;
}

bool process_lives(pid_t pid, int64_t since_ms)
{
	struct process process;

	return process_read(pid, &process) && process.started_ms <= since_ms;
}

pid_t process_status_number(pid_t pid, const char *label)
{
	char text[512];

	read_start(AT_FDCWD, process_path(pid, "status").text, text, sizeof(text));

	const char *found = strstr(text, label);

	return found ? (pid_t)strtol(found + strlen(label), NULL, 10) : 0;
}
