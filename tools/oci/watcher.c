/* SPDX-License-Identifier: MIT */
#include "watcher.h"

#include <poll.h>
#include <sys/syscall.h>

#include "base/allowlist.h"
#include "base/cleanup.h"
#include "base/descriptors.h"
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

static void await_exit(int process)
{
	while (poll(&(struct pollfd){ process, POLLIN }, 1, -1) < 0 && errno == EINTR)
		;
}

static void watch(const struct vigil *vigil, pid_t pid, int process)
{
	const int keep[] = { process, vigil->ticket->connection, vigil->ticket->lifeline };

	/* The engine waits for the end of the pipes that it gave the runtime. */
	descriptors_close_others(keep, ARRAY_SIZE(keep));
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		descriptors_silence(fd);
	if (vigil->pid_file) {
		await_exit(process);
		pid = pid_file_read(vigil->pid_file);
		if (vigil->own_pid_file)
			unlink(vigil->pid_file);
		process = open_process(pid);
	}
	if (process < 0 || chdir("/") < 0)
		return;
	if (vigil->exemption)
		status_enter_unserved(
			&(struct status_subject){ pid, .id = vigil->id,
						  .traits.net_admin = vigil->net_admin },
			vigil->exemption);
	/* It only waits, so a failure here is no reason to leave the container unwatched. */
	privileges_keep(0, 0);
	allowlist_enter(&watcher_allowlist);
	await_exit(process);
	status_leave();
}

int watcher_start(const struct vigil *vigil, struct b4ns_error *error)
{
	pid_t self = getpid();
	cleanup_close int runtime = open_process(self);

	/* After a failed create, the pid of an earlier run would pass for this one's. */
	if (vigil->pid_file)
		unlink(vigil->pid_file);

	int r = runtime < 0 ? runtime : fork_detached();

	if (r == 0) {
		watch(vigil, self, runtime);
		_exit(EXIT_SUCCESS);
	}
	return r < 0 ? describe_failure(error, r, "cannot watch the container: %m") : 0;
}
