/* SPDX-License-Identifier: MIT */
#include "forwarders.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/digest.h"

#define COMMAND_LINE_MAX (4 << 20) /* pasta has two words for each published port */

/* Returns the length of the text, which gets a NUL. */
static int read_text(int directory, const char *name, char *text, size_t size)
{
	cleanup_close int file = openat(directory, name, O_RDONLY | O_CLOEXEC);
	int length = file < 0 ? -errno : or_errno(read(file, text, size - 1));

	text[length < 0 ? 0 : length] = '\0';
	return length;
}

static bool is_same_file(int directory, const char *name, int other_directory, const char *other)
{
	struct stat a, b;

	return fstatat(directory, name, &a, AT_EMPTY_PATH) == 0 &&
	       fstatat(other_directory, other, &b, AT_EMPTY_PATH) == 0 && a.st_ino == b.st_ino;
}

/* A container's processes can take any name, but are not in the host's network namespace. */
static bool may_be_forwarder(int process)
{
	char name[32];
	struct stat st;

	return read_text(process, "comm", name, sizeof(name)) > 0 &&
	       (!strncmp(name, "pas", 3) || !strcmp(name, "slirp4netns\n")) &&
	       fstat(process, &st) == 0 && st.st_uid == geteuid() &&
	       is_same_file(process, "net/dev", AT_FDCWD, "/proc/self/net/dev");
}

static pid_t parent_of(pid_t pid)
{
	char path[32], status[1024];

	snprintf(path, sizeof(path), "/proc/%d/status", pid);
	read_text(AT_FDCWD, path, status, sizeof(status));

	const char *line = strstr(status, "\nPPid:");

	return line ? (pid_t)strtol(line + strlen("\nPPid:"), NULL, 10) : 0;
}

static int open_namespace(const char *path)
{
	cleanup_close int file = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	struct stat its, ours;

	/* Outside the mount namespace of whoever made it, the path is an empty file. */
	if (fstat(file, &its) < 0 || stat("/proc/self/ns/net", &ours) < 0 ||
	    its.st_dev != ours.st_dev)
		return -ENOENT;
	return take_fd(&file);
}

/* A forwarder has left its file system, but the container's monitor still sees what it saw. */
static int open_target(const char *target, pid_t monitor)
{
	char path[PATH_MAX];

	if (target[0] != '/') {
		snprintf(path, sizeof(path), "/proc/%ld/ns/net", strtol(target, NULL, 10));
		return open_namespace(path);
	}
	snprintf(path, sizeof(path), "/proc/%d/root%s", monitor, target);

	int netns = open_namespace(target);

	return netns >= 0 ? netns : open_namespace(path);
}

static int consider(struct forwarders *forwarders, int process, char *line, pid_t monitor)
{
	int length = read_text(process, "cmdline", line, COMMAND_LINE_MAX);

	if (length <= 0)
		return 0;

	cleanup_free char **argv = calloc(length + 1, sizeof(*argv));
	struct found_forwarder found = { .command = digest_add(0, line, length) };
	int argc = 0;

	if (!argv)
		return -ENOMEM;
	for (char *word = line; word < line + length; word += strlen(word) + 1)
		argv[argc++] = word;
	if (!options_parse(&found.options, argc, argv))
		return 0;
	found.netns = open_target(take_pointer(found.options.target), monitor);
	if (found.netns < 0)
		return 0;

	struct found_forwarder *grown =
		reallocarray(forwarders->list, forwarders->count + 1, sizeof(found));

	if (!grown) {
		close(found.netns);
		return -ENOMEM;
	}
	forwarders->list = grown;
	grown[forwarders->count++] = found;
	return 0;
}

int forwarders_find(struct forwarders *forwarders, pid_t container)
{
	cleanup_free char *line = malloc(COMMAND_LINE_MAX);
	DIR *proc = line ? opendir("/proc") : NULL;
	int r = 0;

	*forwarders = (struct forwarders){ 0 };
	if (!proc)
		return -errno;

	pid_t monitor = parent_of(container);

	for (const struct dirent *entry; r == 0 && (entry = readdir(proc));) {
		if (!strchr("123456789", entry->d_name[0]))
			continue;

		cleanup_close int process = openat(dirfd(proc), entry->d_name, O_PATH | O_CLOEXEC);

		if (process >= 0 && may_be_forwarder(process))
			r = consider(forwarders, process, line, monitor);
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

		if (!is_same_file(found->netns, "", netns, ""))
			continue;
		/* A forwarder that is starting has forked, and is there twice. */
		if (first && first->command != found->command)
			strcpy(first->options.forwarder.unknown, "it has more than one forwarder");
		first = first ?: found;
	}
	return first;
}
