/* SPDX-License-Identifier: MIT */
/* Walks /proc: assigns each process to a container, and lists its sockets. */
#include "holders.h"

#include <dirent.h>
#include <sys/socket.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "cli/out_of_memory.h"
#include "process.h"
#include "tree.h"

#define ANCESTORS_MAX 256

/*
 * The container whose first process this is, or whose namespaces it has: an orphan, or a process
 * of the runtime's exec, does not descend from the first one. The containers of a pod share the
 * network namespace, so the mount namespace tells them apart.
 */
static struct status_entry *match_process(const struct entries *entries, pid_t pid)
{
	uint32_t network = process_network(pid);
	struct status_entry *same_mounts = NULL, *unknown_mounts = NULL;

	for (size_t i = 0; i < entries->count; i++) {
		struct status_entry *entry = &entries->list[i];
		uint64_t mounts = 0;

		if (entry->first_process_runs && entry->head.pid == pid)
			return entry;
		if (!network || entry->head.network != network)
			continue;
		if (entry->first_process_runs)
			mounts = proc_inode(entry->head.pid, "ns/mnt");
		if (!mounts)
			unknown_mounts = entry;
		else if (mounts == proc_inode(pid, "ns/mnt"))
			same_mounts = entry;
	}
	return same_mounts ?: unknown_mounts;
}

static bool is_worker(const struct entries *entries, pid_t pid)
{
	for (size_t i = 0; i < entries->count; i++)
		if (entries->list[i].served && entries->list[i].head.worker == pid)
			return true;
	return false;
}

/* The container of the process, or of its nearest ancestor that has one. NULL if none has. */
static struct status_entry *container_of_process(const struct entries *entries, pid_t pid)
{
	for (int i = 0; i < ANCESTORS_MAX; i++) {
		struct proc_stat stat;

		if (!process_is_running(pid, &stat))
			return NULL;
		/* A worker's helpers enter the container's namespaces, but are no part of it. */
		if (is_worker(entries, stat.parent))
			return NULL;

		struct status_entry *entry = match_process(entries, pid);

		if (entry)
			return entry;
		pid = stat.parent;
	}
	return NULL;
}

const struct holder *holders_find(const struct holders *holders, uint64_t inode)
{
	const struct holder **found = tfind(&inode, &holders->tree, compare_inodes);

	return found ? *found : NULL;
}

/* Unlike the links in fd, fdinfo is open to the owner of the user namespace, whatever the uid. */
static void add_sockets(struct holders *holders, struct status_entry *entry, pid_t pid,
			uint64_t sockfs)
{
	DIR *listing = opendir(proc_path(pid, "fdinfo").text);

	if (!listing) {
		if (errno == EACCES)
			entry->incomplete = true;
		return;
	}
	for (const struct dirent *fd; (fd = readdir(listing));) {
		struct fdinfo info;
		char text[256];

		file_read_head(dirfd(listing), fd->d_name, text, sizeof(text));
		if (!fdinfo_parse(text, &info) || info.mount != sockfs ||
		    holders_find(holders, info.inode))
			continue;

		struct holder *holder = exit_if_null(malloc(sizeof(*holder)));

		*holder = (struct holder){ .inode = info.inode, .entry = entry, .pid = pid };
		exit_if_null(tsearch(holder, &holders->tree, compare_inodes));
	}
	closedir(listing);
}

/* All sockets are on the kernel's one mount of sockfs, so a socket of ours shows its id. */
static int find_sockfs(uint64_t *mount)
{
	cleanup_close int sock = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	struct fdinfo info;

	if (sock < 0)
		return -errno;

	int r = fdinfo_of_own(sock, &info);

	if (r < 0)
		return r;
	*mount = info.mount;
	return 0;
}

int holders_scan(struct holders *holders, struct entries *entries)
{
	uint64_t sockfs = 0;
	int r = find_sockfs(&sockfs);

	if (r < 0)
		return r;

	DIR *listing = opendir("/proc");

	if (!listing)
		return -errno;
	for (const struct dirent *name; (name = readdir(listing));) {
		pid_t pid = (pid_t)strtol(name->d_name, NULL, 10);
		struct status_entry *entry = pid ? container_of_process(entries, pid) : NULL;

		/* A container that never had a worker has no host socket. */
		if (!entry || *entry->reason)
			continue;
		if (process_network(pid) == entry->head.network)
			entry->member = pid;
		add_sockets(holders, entry, pid, sockfs);
	}
	closedir(listing);
	return 0;
}

void holders_clear(struct holders *holders)
{
	tdestroy(holders->tree, free);
}
