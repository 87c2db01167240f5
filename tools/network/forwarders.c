/* SPDX-License-Identifier: MIT */
/* Finds the forwarders by scanning /proc, and learns their settings from their command lines. */
#include "forwarders.h"

#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/digest.h"
#include "base/file.h"
#include "base/procfs.h"
#include "base/same_file.h"
#include "cli/service.h"

#define COMMAND_LINE_MAX (4 << 20)	      /* pasta has two words for each published port */
#define PAUSE_PID_FILE "libpod/tmp/pause.pid" /* in $XDG_RUNTIME_DIR, whatever --tmpdir says */

/* Whether it is our user's, and in the host's network namespace. process is its directory. */
static bool is_beside_us(int process)
{
	struct stat directory, its_network, our_network;

	if (fstat(process, &directory) < 0 || directory.st_uid != geteuid())
		return false;
	return fstatat(process, "net/dev", &its_network, 0) == 0 &&
	       stat("/proc/self/net/dev", &our_network) == 0 &&
	       its_network.st_ino == our_network.st_ino;
}

/* process is its directory in /proc. */
static bool may_be_forwarder(int process)
{
	char name[32];

	file_read_head(process, "comm", name, sizeof(name));
	/* pasta also runs under the names passt and passt.avx2. */
	if (strncmp(name, "pas", 3) != 0 && strcmp(name, "slirp4netns\n") != 0)
		return false;
	/* A container's process can take any name, but is not in the host's network namespace. */
	return is_beside_us(process);
}

/* The directory in /proc of the process that keeps Podman's mount namespace, or -1. */
static int open_pause_process(void)
{
	const char *runtime_dir = getenv("XDG_RUNTIME_DIR");
	char path[PATH_MAX];

	if (!runtime_dir || *runtime_dir != '/')
		return -1;
	snprintf(path, sizeof(path), "%s/" PAUSE_PID_FILE, runtime_dir);

	cleanup_close int process =
		open(proc_path(pid_file_read(path), "").text, O_PATH | O_CLOEXEC);

	/* The file may be stale, and its pid a container's by now. */
	return process >= 0 && is_beside_us(process) ? take_fd(&process) : -1;
}

/* Fails unless the path leads to a file on nsfs. */
static int open_namespace(int directory, const char *path)
{
	cleanup_close int file =
		openat(directory, path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	struct stat its, ours;

	if (file < 0 || fstat(file, &its) < 0 || stat("/proc/self/ns/net", &ours) < 0)
		return -errno;
	return its.st_dev == ours.st_dev ? take_fd(&file) : -ENOENT;
}

/* target is a process id or a path. monitor is the container's parent process, such as conmon. */
static int open_target(const char *target, pid_t monitor)
{
	char path[PATH_MAX];

	if (target[0] != '/')
		return open_namespace(AT_FDCWD,
				      proc_path((pid_t)strtol(target, NULL, 10), "ns/net").text);

	int netns = open_namespace(AT_FDCWD, target);

	if (netns >= 0)
		return netns;
	/*
	 * Outside the engine's mount namespace, the path is an empty file. The forwarder has
	 * changed its root since it started, but the monitor still has the engine's view.
	 */
	snprintf(path, sizeof(path), "/proc/%d/root%s", monitor, target);
	netns = open_namespace(AT_FDCWD, path);
	if (netns >= 0)
		return netns;
	/*
	 * If the container's root is not the engine's, Podman gives conmon a copy of its mount
	 * namespace, and mounts the network namespace afterwards. That propagates to the copy only
	 * if an earlier container had Podman make the directory a shared mount.
	 */
	cleanup_close int podman = open_pause_process();

	if (podman < 0)
		return netns;
	snprintf(path, sizeof(path), "root%s", target);
	return open_namespace(podman, path);
}

/* found->netns is consumed. */
static int append(struct forwarders *forwarders, const struct found_forwarder *found)
{
	struct found_forwarder *grown =
		reallocarray(forwarders->list, forwarders->count + 1, sizeof(*found));

	if (!grown) {
		close(found->netns);
		return -ENOMEM;
	}
	forwarders->list = grown;
	grown[forwarders->count++] = *found;
	return 0;
}

/* A process that has exited, or turns out to be no forwarder, is no failure. */
static int add_process(struct forwarders *forwarders, int process, pid_t monitor)
{
	cleanup_free char *line = NULL;
	int length = file_read_at(process, "cmdline", 0, COMMAND_LINE_MAX, &line);

	if (length <= 0)
		return length == -ENOMEM ? length : 0;

	cleanup_free char **argv = calloc(length + 1, sizeof(*argv));
	struct found_forwarder found = { .command = digest_add(0, line, length) };
	int argc = 0;

	if (!argv)
		return -ENOMEM;
	for (char *word = line; word < line + length; word += strlen(word) + 1)
		argv[argc++] = word;
	if (!forwarder_options_parse(&found.options, argc, argv))
		return 0;
	found.netns = open_target(found.options.target, monitor);
	found.options.target = NULL; /* it points into line */
	return found.netns < 0 ? 0 : append(forwarders, &found);
}

int forwarders_find(struct forwarders *forwarders, pid_t container)
{
	struct proc_stat first_process = { 0 };
	const struct dirent *entry;
	DIR *proc = opendir("/proc");
	int r = 0;

	*forwarders = (struct forwarders){ 0 };
	if (!proc)
		return -errno;
	proc_stat_read(container, &first_process); /* without a parent, open_target has one try */

	while (r == 0 && (entry = readdir(proc))) {
		if (!isdigit((unsigned char)entry->d_name[0]))
			continue;

		cleanup_close int process = openat(dirfd(proc), entry->d_name, O_PATH | O_CLOEXEC);

		if (process >= 0 && may_be_forwarder(process))
			r = add_process(forwarders, process, first_process.parent);
	}
	closedir(proc);
	return r;
}

void forwarders_free(struct forwarders *forwarders)
{
	while (forwarders->count)
		close(forwarders->list[--forwarders->count].netns);
	free(forwarders->list);
}

struct found_forwarder *forwarders_serving(struct forwarders *forwarders, int netns)
{
	struct found_forwarder *first = NULL;

	for (size_t i = 0; i < forwarders->count; i++) {
		struct found_forwarder *found = &forwarders->list[i];

		if (!same_inode(found->netns, netns))
			continue;
		/* One that is starting has forked, and appears twice with the same command line. */
		if (!first)
			first = found;
		else if (first->command != found->command)
			strcpy(first->options.forwarder.unknown, "it has more than one forwarder");
	}
	return first;
}
