/* SPDX-License-Identifier: MIT */
/* Finding and starting the helper programs. They are never looked up in PATH. */
#include "helper_programs.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/child.h"
#include "base/cleanup.h"
#include "log.h"

/* Those whose protocol with a worker is private, and may change in any release. */
static struct helper {
	const char *name;
	int file;
} helpers[] = {
	{ .name = "b4ns-dns", .file = -1 },
	{ .name = "b4ns-network", .file = -1 },
	{ .name = "b4ns-probe", .file = -1 },
	{ .name = "b4ns-relay", .file = -1 },
};

char *helper_find(const char *name)
{
	static const char *const directories[] = { B4NS_HELPERS_FROM_BINDIR, "." };
	char own_directory[PATH_MAX] = "";

	/* After an upgrade the link ends in " (deleted)", but still has the directory. */
	if (readlink("/proc/self/exe", own_directory, sizeof(own_directory) - 1) <= 0)
		return NULL;
	*strrchr(own_directory, '/') = '\0';
	for (size_t i = 0; i < ARRAY_SIZE(directories); i++) {
		char path[PATH_MAX];
		size_t length = snprintf(path, sizeof(path), "%s/%s/%s", own_directory,
					 directories[i], name);

		if (length < sizeof(path) && access(path, X_OK) == 0)
			return strdup(path);
	}
	return NULL;
}

/* One that was missing may have been installed since. */
static int hold(struct helper *helper)
{
	if (helper->file >= 0)
		return helper->file;

	cleanup_free char *path = helper_find(helper->name);

	helper->file = path ? or_errno(open(path, O_PATH | O_CLOEXEC)) : -ENOENT;
	return helper->file;
}

void helpers_hold(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(helpers); i++)
		hold(&helpers[i]);
}

static int held_file(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(helpers); i++)
		if (strcmp(helpers[i].name, name) == 0)
			return hold(&helpers[i]);
	return -ENOENT;
}

pid_t helper_start_linked(const char *name, int link)
{
	const char *quiet[] = { name, "--", log_container(), NULL };
	const char *debug[] = { name, "--debug", "--", log_container(), NULL };
	const struct child_stdio stdio = { .input = link,
					   .output = STDERR_FILENO,
					   .error = STDERR_FILENO };
	int file = held_file(name);
	char path[32];

	if (file < 0)
		return file;
	/* The kernel opens a program before it closes the descriptors that have O_CLOEXEC. */
	snprintf(path, sizeof(path), "/proc/self/fd/%d", file);
	return child_spawn_file(path, log_max_priority() == LOG_DEBUG ? debug : quiet, stdio,
				CHILD_NEW_SESSION);
}
