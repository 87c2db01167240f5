/* SPDX-License-Identifier: MIT */
/* Finding and starting the helper programs. They are never looked up in PATH. */
#include "helper_programs.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/child.h"
#include "base/cleanup.h"
#include "log.h"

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

pid_t helper_start_linked(const char *name, int link)
{
	cleanup_free char *path = helper_find(name);
	const char *quiet[] = { path, "--", log_container(), NULL };
	const char *debug[] = { path, "--debug", "--", log_container(), NULL };
	const struct child_stdio stdio = { .input = link,
					   .output = STDERR_FILENO,
					   .error = STDERR_FILENO };

	if (!path)
		return -ENOENT;
	return child_spawn(log_max_priority() == LOG_DEBUG ? debug : quiet, stdio,
			   CHILD_NEW_SESSION);
}
