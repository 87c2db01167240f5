/* SPDX-License-Identifier: MIT */
#include "etcd_helper.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "cli/flags.h"
#include "cli/helper_programs.h"
#include "cli/log.h"
#include "cli/shortcut_flags.h"

#define MIRROR_PROGRAM "b4ns-etcd"
#define RESTART_PAUSE_MS 1000

static pid_t run(const struct mirror *mirror, const char *last_flag, int input)
{
	const char *const flags[][2] = {
		{ "--exit-fd", "0" },
		{ "--endpoints", shortcut_options.etcd_address },
		{ "--host-address", shortcut_options.host_address },
		{ "--cacert", shortcut_options.cacert },
		{ "--cert", shortcut_options.cert },
		{ "--key", shortcut_options.key },
	};
	const char *argv[2 * ARRAY_SIZE(flags) + 3] = { mirror->path }, **word = argv + 1;

	for (size_t i = 0; i < ARRAY_SIZE(flags); i++) {
		if (flags[i][1]) {
			*word++ = flags[i][0];
			*word++ = flags[i][1];
		}
	}
	*word = last_flag;

	pid_t pid = helper_start(argv, input, STDERR_FILENO);

	return pid < 0 ? log_failure(pid, "cannot start %s: %m", mirror->path) : pid;
}

static int start(struct mirror *mirror)
{
	mirror->pid =
		run(mirror, log_max_priority() == LOG_DEBUG ? "--debug" : NULL, mirror->exit_fd);
	return mirror->pid < 0 ? mirror->pid : 0;
}

int mirror_check(struct mirror *mirror)
{
	int status;

	mirror->path = helper_find(MIRROR_PROGRAM);
	if (!mirror->path)
		return log_failure(-ENOENT, "--multinode needs " MIRROR_PROGRAM
					    ", which is missing: install it, or build b4ns with "
					    "libcurl");
	signal(SIGCHLD, SIG_DFL); /* if inherited as ignored, it would leave no status */

	cleanup_close int input = open("/", O_PATH | O_CLOEXEC); /* ours may be closed */
	pid_t pid = run(mirror, "--check", input);

	if (pid < 0 || waitpid(pid, &status, 0) < 0)
		return -ECHILD;
	if (WIFEXITED(status) && WEXITSTATUS(status) == EXIT_USAGE)
		return log_failure(-EINVAL, MIRROR_PROGRAM " rejects the --multinode flags");
	return status ? log_failure(-ECHILD, "%s does not run", mirror->path) : 0;
}

int mirror_open(struct mirror *mirror)
{
	int ends[2];

	if (pipe2(ends, O_CLOEXEC) < 0)
		return log_failure(-errno, "cannot start " MIRROR_PROGRAM ": %m");
	mirror->exit_fd = ends[0];
	mirror->lifeline = ends[1];
	return start(mirror);
}

int64_t mirror_attend(struct mirror *mirror)
{
	if (!mirror->path || mirror->pid > 0)
		return INT64_MAX;
	if (now_ms() >= mirror->start_after) {
		if (start(mirror) == 0)
			return INT64_MAX;
		mirror->start_after = now_ms() + RESTART_PAUSE_MS;
	}
	return mirror->start_after;
}

void mirror_ended(struct mirror *mirror)
{
	log_warning(MIRROR_PROGRAM " %d has ended, and will be started again", mirror->pid);
	mirror->pid = 0;
	mirror->start_after = now_ms() + RESTART_PAUSE_MS;
}

void mirror_release(struct mirror *mirror)
{
	free(take_pointer(mirror->path));
	close_fd(&mirror->exit_fd);
}
