/* SPDX-License-Identifier: MIT */
/* Reads a stopped thread's descriptors and memory, and writes its records. */
#include "task.h"

#include <arpa/inet.h>
#include <dirent.h>
#include <errno.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/xattr.h>

#include "base/procfs.h"
#include "cli/out_of_memory.h"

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
	struct descriptor found = { .number = number };
	char name[32];
	struct stat st;

	snprintf(name, sizeof(name), "fd/%d", number);

	const struct proc_path path = proc_path(task->tid, name);

	if (stat(path.text, &st) < 0) {
		if (errno == EACCES)
			task_note_gap(task, "unreadable");
		return found;
	}
	/* The length includes a NUL. */
	if (S_ISSOCK(st.st_mode) &&
	    getxattr(path.text, "system.sockprotoname", found.protocol, WORD_MAX) > 1)
		found.socket = (int64_t)st.st_ino;
	return found;
}

size_t task_sockets(struct task *task, struct descriptor **list)
{
	DIR *dir = opendir(proc_path(task->tid, "fd").text);
	size_t count = 0;

	if (!dir)
		return 0;
	for (const struct dirent *entry; (entry = readdir(dir));) {
		if (entry->d_name[0] == '.')
			continue;

		const struct descriptor found =
			task_descriptor(task, (int)strtol(entry->d_name, NULL, 10));

		if (!found.socket)
			continue;
		*list = exit_if_null(reallocarray(*list, count + 1, sizeof(found)));
		(*list)[count++] = found;
	}
	closedir(dir);
	return count;
}

void task_write_call(const struct task *task, struct descriptor descriptor, const char *call,
		     struct record *record)
{
	if (!descriptor.socket)
		return;
	record->pid = task->pid;
	record->tid = task->tid == task->pid ? 0 : task->tid;
	record->socket = descriptor.socket;
	SET_TEXT(record->protocol, descriptor.protocol);
	SET_TEXT(record->call, call);
	record_write(task->writer, record);
}

bool task_peek(const struct task *task, uint64_t address, void *buffer, size_t length)
{
	const struct iovec ours = { .iov_base = buffer, .iov_len = length };
	const struct iovec theirs = { .iov_base = (void *)address, .iov_len = length };

	return process_vm_readv(task->tid, &ours, 1, &theirs, 1, 0) == (ssize_t)length;
}

/* An abstract name is the bytes after a leading NUL, and may be any, so it is recorded in hex. */
static void record_abstract_name(const struct raw_address *raw, struct record *record)
{
	const size_t name_offset = offsetof(struct sockaddr_un, sun_path) + 1;

	for (size_t i = 0; name_offset + i < raw->length; i++)
		snprintf(record->abstract + 2 * i, 3, "%02hhx", raw->un.sun_path[i + 1]);
}

void task_peek_address(const struct task *task, uint64_t address, socklen_t length,
		       struct record *record)
{
	struct raw_address raw = { .storage = { 0 }, .length = MIN(length, sizeof(raw.un)) };

	if (!task_peek(task, address, &raw.storage, raw.length))
		return;
	/* Not ip_format: a trace keeps an IPv4-mapped address as the program gave it. */
	switch (raw.any.sa_family) {
	case AF_INET:
		inet_ntop(AF_INET, &raw.in.sin_addr, record->address, sizeof(record->address));
		record->port = ntohs(raw.in.sin_port);
		break;
	case AF_INET6:
		inet_ntop(AF_INET6, &raw.in6.sin6_addr, record->address, sizeof(record->address));
		record->port = ntohs(raw.in6.sin6_port);
		break;
	case AF_UNIX:
		if (raw.un.sun_path[0] == '\0')
			record_abstract_name(&raw, record);
		break;
	default:
		break;
	}
}
