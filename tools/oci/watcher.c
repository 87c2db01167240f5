/* SPDX-License-Identifier: MIT */
/* The watcher process: it waits on pidfds, and then exits, which closes what it holds. */
#include "watcher.h"

#include <poll.h>
#include <sys/syscall.h>

#include "base/allowlist.h"
#include "base/cleanup.h"
#include "base/descriptors.h"
#include "base/error.h"
#include "cli/log.h"
#include "cli/privileges.h"
#include "cli/service.h"
#include "detach.h"
#include "worker/status.h"

extern const struct sock_fprog watcher_allowlist; /* from watcher.syscalls */

static int open_process(pid_t pid)
{
	return or_errno(syscall(SYS_pidfd_open, pid, 0));
}

static void wait_for_exit(int process)
{
	struct pollfd pidfd = { .fd = process, .events = POLLIN };

	TEMP_FAILURE_RETRY(poll(&pidfd, 1, -1));
}

/* pid and its pidfd `process` are the runtime's, until the pid file names the container's. */
static void watch(const struct watched_container *container, pid_t pid, int process)
{
	const int keep[] = { process, container->link->connection, container->link->exit_fd };

	/* The engine waits for the end of the pipes that it gave the runtime. */
	descriptors_close_others(keep, ARRAY_SIZE(keep));
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		descriptors_silence(fd);
	if (container->pid_file) {
		wait_for_exit(process);
		pid = pid_file_read(container->pid_file);
		if (container->own_pid_file)
			unlink(container->pid_file);
		process = open_process(pid);
	}
	if (process < 0 || chdir("/") < 0)
		return;
	if (container->exemption) {
		const struct status_subject subject = {
			.pid = pid,
			.id = container->id,
			.traits.net_admin = container->net_admin,
		};

		status_enter_unserved(&subject, container->exemption);
	}
	/* It only waits, so a failure here is no reason to leave the container unwatched. */
	privileges_keep(0, 0);
	allowlist_enter(&watcher_allowlist);
	wait_for_exit(process);
	status_leave();
}

int watcher_start(const struct watched_container *container, struct b4ns_error *error)
{
	pid_t self = getpid();
	cleanup_close int runtime = open_process(self);

	/* After a failed create, the pid of an earlier run would pass for this one's. */
	if (container->pid_file)
		unlink(container->pid_file);

	int r = runtime < 0 ? runtime : fork_detached();

	if (r == 0) {
		watch(container, self, runtime);
		_exit(EXIT_SUCCESS);
	}
	return r < 0 ? error_set(error, r, "cannot watch the container: %m") : 0;
}
