/* SPDX-License-Identifier: MIT */
#include "holders.h"

#include <dirent.h>
#include <fcntl.h>
#include <search.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

#include "base/cleanup.h"
#include "ctl.h"
#include "process.h"

#define GENERATIONS_MAX 256

/*
 * An exec or an orphan does not descend from the first process, but has its
 * namespaces. In a pod the network is shared, and the mounts are not.
 */
static struct status_entry *entry_at(const struct entries *entries, pid_t pid)
{
	uint32_t network = process_network(pid);
	struct status_entry *alike = NULL, *headless = NULL;

	for (struct status_entry *e = entries->list; e && e < entries->list + entries->count; e++) {
		if (e->first_alive && e->head.pid == pid)
			return e;
		if (!network || e->head.network != network)
			continue;

		uint64_t mounts = e->first_alive ? process_inode(e->head.pid, "ns/mnt") : 0;

		if (!mounts)
			headless = e;
		else if (mounts == process_inode(pid, "ns/mnt"))
			alike = e;
	}
	return alike ?: headless;
}

static bool is_worker(const struct entries *entries, pid_t pid)
{
	for (size_t i = 0; i < entries->count; i++)
		if (entries->list[i].served && entries->list[i].head.worker == pid)
			return true;
	return false;
}

/* A worker's helpers enter the container's namespaces, and are no part of it. */
static struct status_entry *entry_of(const struct entries *entries, pid_t pid)
{
	struct status_entry *entry = NULL;
	struct process process;

	for (int i = 0; !entry && i < GENERATIONS_MAX; i++, pid = process.parent) {
		if (!process_read(pid, &process) || is_worker(entries, process.parent))
			break;
		entry = entry_at(entries, pid);
	}
	return entry;
}

const struct holding *holder_of(void *const *holdings, uint64_t inode)
{
	const struct holding **found = tfind(&inode, holdings, compare_numbers);

	return found ? *found : NULL;
}

struct fdinfo {
	uint64_t mount, inode;
};

/* Unlike the links in fd, fdinfo is open to the owner of the user namespace, whatever the uid. */
static int fdinfo_read(int directory, const char *name, struct fdinfo *file)
{
	char text[256];
	int r = read_start(directory, name, text, sizeof(text));
	const char *mount = strstr(text, "\nmnt_id:"), *inode = strstr(text, "\nino:");

	if (!mount || !inode)
		return r < 0 ? r : -ENODATA;
	file->mount = strtoull(strchr(mount, ':') + 1, NULL, 10);
	file->inode = strtoull(strchr(inode, ':') + 1, NULL, 10);
	return 0;
}

static void add_sockets(void **holdings, struct holding holding, uint64_t socket_mount)
{
	DIR *listing = opendir(process_path(holding.pid, "fdinfo").text);
	struct fdinfo file = { 0 };

	if (!listing) {
		holding.entry->incomplete |= errno == EACCES;
		return;
	}
	for (const struct dirent *fd; (fd = readdir(listing));) {
		if (fdinfo_read(dirfd(listing), fd->d_name, &file) < 0 ||
		    file.mount != socket_mount || holder_of(holdings, file.inode))
			continue;

		struct holding *copy = exit_if_null(malloc(sizeof(*copy)));

		holding.inode = file.inode;
		*copy = holding;
		exit_if_null(tsearch(copy, holdings, compare_numbers));
	}
	closedir(listing);
}

/* All sockets are on one mount, inside the kernel. */
static int sample_socket(struct fdinfo *file)
{
	cleanup_close int sock = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	struct path path;

	if (sock < 0)
		return -errno;
	snprintf(path.text, sizeof(path.text), "/proc/self/fdinfo/%d", sock);
	return fdinfo_read(AT_FDCWD, path.text, file);
}

int holders_find(void **holdings, struct entries *entries)
{
	struct fdinfo sample = { 0 };
	int r = sample_socket(&sample);

	if (r < 0)
		return r;

	DIR *listing = opendir("/proc");

	if (!listing)
		return -errno;
	for (const struct dirent *name; (name = readdir(listing));) {
		pid_t pid = (pid_t)strtol(name->d_name, NULL, 10);
		struct status_entry *entry = pid ? entry_of(entries, pid) : NULL;

		/* With a reason, b4ns never served it. */
		if (!entry || *entry->reason)
			continue;
		if (process_network(pid) == entry->head.network)
			entry->member = pid;
		add_sockets(holdings, (struct holding){ .entry = entry, .pid = pid }, sample.mount);
	}
	closedir(listing);
	return 0;
}
