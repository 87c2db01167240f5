/* SPDX-License-Identifier: MIT */
/* Starts and restarts b4ns-etcd with the values of the --multinode flags. */
#include "etcd_helper.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>

#include "base/child.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "cli/flags.h"
#include "cli/helper_programs.h"
#include "cli/log.h"
#include "cli/shortcut_flags.h"

#define ETCD_PROGRAM "b4ns-etcd"
#define RESTART_PAUSE_MS 1000

/* extra_flag may be NULL. Logs a failure. */
static pid_t spawn(const struct etcd_helper *etcd, const char *extra_flag, int input)
{
	const struct {
		const char *name, *value;
	} flags[] = {
		{ .name = "--exit-fd", .value = "0" },
		{ .name = "--endpoints", .value = shortcut_options.etcd_address },
		{ .name = "--host-address", .value = shortcut_options.host_address },
		{ .name = "--cacert", .value = shortcut_options.cacert },
		{ .name = "--cert", .value = shortcut_options.cert },
		{ .name = "--key", .value = shortcut_options.key },
	};
	const struct child_stdio stdio = {
		.input = input,
		.output = STDERR_FILENO,
		.error = STDERR_FILENO,
	};
	const char *argv[2 * ARRAY_SIZE(flags) + 3] = { etcd->path };
	size_t argc = 1;

	for (size_t i = 0; i < ARRAY_SIZE(flags); i++) {
		if (!flags[i].value)
			continue;
		argv[argc++] = flags[i].name;
		argv[argc++] = flags[i].value;
	}
	argv[argc] = extra_flag;

	pid_t pid = child_spawn(argv, stdio, CHILD_NEW_SESSION);

	if (pid < 0)
		return log_failure(pid, "cannot start %s: %m", etcd->path);
	return pid;
}

static int launch(struct etcd_helper *etcd)
{
	const char *debug = log_max_priority() == LOG_DEBUG ? "--debug" : NULL;

	etcd->pid = spawn(etcd, debug, etcd->exit_fd);
	return etcd->pid < 0 ? etcd->pid : 0;
}

int etcd_helper_check(struct etcd_helper *etcd)
{
	etcd->path = helper_find(ETCD_PROGRAM);
	if (!etcd->path)
		return log_failure(-ENOENT, "--multinode needs " ETCD_PROGRAM
					    ", which is missing: install it, or build b4ns with "
					    "libcurl");
	/* If our parent left SIGCHLD ignored, the kernel would discard the exit status. */
	signal(SIGCHLD, SIG_DFL);

	pid_t pid = spawn(etcd, "--check", CHILD_DEV_NULL);

	if (pid < 0)
		return -ECHILD; /* even for EINVAL, which is no fault of the flags */

	int status = child_wait(pid);

	if (status > 0 && WIFEXITED(status) && WEXITSTATUS(status) == EXIT_USAGE)
		return log_failure(-EINVAL, ETCD_PROGRAM " rejects the --multinode flags");
	if (status != 0)
		return log_failure(-ECHILD, "%s does not run", etcd->path);
	return 0;
}

int etcd_helper_start(struct etcd_helper *etcd)
{
	int ends[2];

	if (pipe2(ends, O_CLOEXEC) < 0)
		return log_failure(-errno, "cannot start " ETCD_PROGRAM ": %m");
	/* ends[1] is never closed: b4ns-etcd runs for as long as any process has it. */
	etcd->exit_fd = ends[0];
	return launch(etcd);
}

void etcd_helper_exited(struct etcd_helper *etcd)
{
	log_warning(ETCD_PROGRAM " %d has ended, and will be started again", etcd->pid);
	etcd->pid = 0;
	etcd->restart_after = now_ms() + RESTART_PAUSE_MS;
}

int64_t etcd_helper_restart_if_due(struct etcd_helper *etcd)
{
	if (!etcd->path || etcd->pid > 0)
		return INT64_MAX;
	if (now_ms() < etcd->restart_after)
		return etcd->restart_after;
	if (launch(etcd) == 0)
		return INT64_MAX;
	etcd->restart_after = now_ms() + RESTART_PAUSE_MS;
	return etcd->restart_after;
}

void etcd_helper_release(struct etcd_helper *etcd)
{
	free(take_pointer(etcd->path));
	close_fd(&etcd->exit_fd);
}
