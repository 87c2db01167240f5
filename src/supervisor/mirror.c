/* SPDX-License-Identifier: MIT */
#include "mirror.h"

#include <fcntl.h>
#include <sys/wait.h>

#include "cleanup.h"
#include "clock.h"
#include "flags.h"
#include "helper.h"
#include "log.h"

#define MIRROR_PROGRAM "b4ns-etcd"
#define RESTART_PAUSE_MS 1000

static int start(struct mirror *mirror)
{
	const char *const flags[][2] = {
		{ "--exit-fd", "0" },
		{ "--endpoints", mirror->endpoints },
		{ "--host-address", mirror->host_address },
		{ "--cacert", mirror->cacert },
		{ "--cert", mirror->cert },
		{ "--key", mirror->key },
	};
	const char *argv[2 * ARRAY_SIZE(flags) + 3] = { mirror->path }, **word = argv + 1;

	for (size_t i = 0; i < ARRAY_SIZE(flags); i++) {
		if (flags[i][1]) {
			*word++ = flags[i][0];
			*word++ = flags[i][1];
		}
	}
	if (log_max_priority() == LOG_DEBUG)
		*word = "--debug";
	mirror->pid = helper_start(argv, mirror->exit_fd, STDERR_FILENO);
	return mirror->pid < 0 ? log_failure(mirror->pid, "cannot start %s: %m", mirror->path) : 0;
}

int mirror_open(struct mirror *mirror)
{
	int ends[2];

	mirror->path = helper_find(MIRROR_PROGRAM);
	if (!mirror->path)
		return log_failure(-ENOENT, "--multinode needs " MIRROR_PROGRAM
					    ", which is missing: install it, or build b4ns with "
					    "libcurl");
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

void mirror_ended(struct mirror *mirror, int status)
{
	mirror->refused =
		!mirror->start_after && WIFEXITED(status) && WEXITSTATUS(status) == EXIT_USAGE;
	if (!mirror->refused)
		log_warning(MIRROR_PROGRAM " %d has ended, and will be started again", mirror->pid);
	mirror->pid = 0;
	mirror->start_after = now_ms() + RESTART_PAUSE_MS;
}

void mirror_release(struct mirror *mirror)
{
	free(take_pointer(mirror->path));
	close_fd(&mirror->exit_fd);
}
