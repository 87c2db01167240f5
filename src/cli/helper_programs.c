/* SPDX-License-Identifier: MIT */
#include "helper_programs.h"

#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "base/cleanup.h"
#include "log.h"

char *helper_find(const char *name)
{
	static const char *const directories[] = { B4NS_HELPERS_FROM_BINDIR, "." };
	char self[PATH_MAX] = "";
	/* After an upgrade the link ends in " (deleted)", but still has the directory. */
	bool known = readlink("/proc/self/exe", self, sizeof(self) - 1) > 0;

	for (size_t i = 0; known && i < ARRAY_SIZE(directories); i++) {
		char path[PATH_MAX];
		int length = snprintf(path, sizeof(path), "%.*s/%s/%s",
				      (int)(strrchr(self, '/') - self), self, directories[i], name);

		if (length < (int)sizeof(path) && access(path, X_OK) == 0)
			return strdup(path);
	}
	return NULL;
}

pid_t helper_start(const char *const *argv, int input, int output)
{
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	sigset_t none;
	pid_t pid;

	sigemptyset(&none);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigmask(&attributes, &none);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSID);
	posix_spawn_file_actions_init(&actions);

	int r = posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);

	for (int fd = STDOUT_FILENO; r == 0 && fd <= STDERR_FILENO; fd++)
		r = posix_spawn_file_actions_adddup2(&actions, output, fd);
	if (r == 0)
		r = posix_spawn(&pid, argv[0], &actions, &attributes, (char *const *)argv, environ);
	posix_spawn_file_actions_destroy(&actions);
	posix_spawnattr_destroy(&attributes);
	return r ? -r : pid;
}

pid_t helper_start_linked(const char *name, int link)
{
	cleanup_free char *path = helper_find(name);
	const char *quiet[] = { path, "--", log_container(), NULL };
	const char *debug[] = { path, "--debug", "--", log_container(), NULL };

	if (!path)
		return -ENOENT;
	return helper_start(log_max_priority() == LOG_DEBUG ? debug : quiet, link, STDERR_FILENO);
}
