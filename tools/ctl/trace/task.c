/* SPDX-License-Identifier: MIT */
#include "task.h"

#include <arpa/inet.h>
#include <dirent.h>
#include <errno.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <sys/xattr.h>

#include "cli/out_of_memory.h"
#include "status/process.h"

void task_write_event(const struct task *task, const char *event)
{
	struct record record = { .pid = task->pid };

	SET_TEXT(record.event, event);
	record_write(task->writer, &record);
}

void task_note_gap(struct task *task, const char *event)
{
	if (!task->has_gap)
		task_write_event(task, event);
	task->has_gap = true;
}

struct descriptor task_descriptor(struct task *task, int number)
{
	struct descriptor found = { number };
	char path[64];
	struct stat st;

	snprintf(path, sizeof(path), "/proc/%d/fd/%d", task->tid, number);
	if (stat(path, &st) < 0) {
		if (errno == EACCES)
			task_note_gap(task, "unreadable");
	} else if (S_ISSOCK(st.st_mode) &&
		   getxattr(path, "system.sockprotoname", found.protocol, WORD_MAX) > 1) {
		found.socket = (int64_t)st.st_ino;
	}
	return found;
}

size_t task_sockets(struct task *task, struct descriptor **list)
{
	DIR *dir = opendir(process_path(task->tid, "fd").text);
	size_t count = 0;

	if (!dir)
		return 0;
	for (const struct dirent *entry; (entry = readdir(dir));) {
		if (entry->d_name[0] == '.')
			continue;
		*list = exit_if_null(reallocarray(*list, count + 1, sizeof(**list)));
		(*list)[count] = task_descriptor(task, (int)strtol(entry->d_name, NULL, 10));
		count += (*list)[count].socket != 0;
	}
	closedir(dir);
	return count;
}

void task_write_call(const struct task *task, struct descriptor on, const char *call,
		     struct record *record)
{
	if (!on.socket)
		return;
	record->pid = task->pid;
	record->tid = task->tid == task->pid ? 0 : task->tid;
	record->socket = on.socket;
	SET_TEXT(record->protocol, on.protocol);
	SET_TEXT(record->call, call);
	record_write(task->writer, record);
}

bool task_peek(const struct task *task, uint64_t address, void *buffer, size_t length)
{
	const struct iovec ours = { buffer, length }, theirs = { (void *)address, length };

	return process_vm_readv(task->tid, &ours, 1, &theirs, 1, 0) == (ssize_t)length;
}

void task_peek_address(const struct task *task, uint64_t at, socklen_t length,
		       struct record *record)
{
	const size_t name_start = offsetof(struct sockaddr_un, sun_path) + 1;
	union {
		struct sockaddr_in in;
		struct sockaddr_in6 in6;
		struct sockaddr_un un;
	} raw;

	memset(&raw, 0, sizeof(raw));
	if (length > sizeof(raw.un))
		length = sizeof(raw.un);
	if (!task_peek(task, at, &raw, length))
		return;

	int family = raw.in.sin_family;

	if (family == AF_INET || family == AF_INET6) {
		inet_ntop(family, family == AF_INET ? (void *)&raw.in.sin_addr : &raw.in6.sin6_addr,
			  record->address, sizeof(record->address));
		record->port = ntohs(raw.in.sin_port); /* at the same offset in both families */
	} else if (family == AF_UNIX && !raw.un.sun_path[0]) {
		for (size_t i = 0; name_start + i < length; i++)
			snprintf(record->abstract + 2 * i, 3, "%02hhx", raw.un.sun_path[i + 1]);
	}
}
