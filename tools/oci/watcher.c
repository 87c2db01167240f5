/* SPDX-License-Identifier: MIT */
#include "watcher.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "allowlist.h"
#include "cleanup.h"
#include "descriptors.h"
#include "log.h"
#include "privileges.h"
#include "status.h"

static const uint16_t allowed[] = { SYS(unlinkat) };

int fork_detached(void)
{
	int status = 0;
	pid_t child = fork();

	if (child < 0)
		return -errno;
	if (child > 0) {
		waitpid(child, &status, 0);
		return status ? -EAGAIN : 1;
	}
	setsid();
	child = fork();
	if (child)
		_exit(child < 0);
	return 0;
}

static int open_process(pid_t pid)
{
	return or_errno(syscall(SYS_pidfd_open, pid, 0));
}

static void await_exit(int process)
{
	while (poll(&(struct pollfd){ process, POLLIN }, 1, -1) < 0 && errno == EINTR)
		;
}

static pid_t read_pid(const struct vigil *vigil)
{
	cleanup_close int fd = open(vigil->pid_file, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	char text[16] = "";

	if (vigil->own_pid_file)
		unlink(vigil->pid_file);
	return read(fd, text, sizeof(text) - 1) > 0 ? (pid_t)strtol(text, NULL, 10) : 0;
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
		pid = read_pid(vigil);
		process = open_process(pid);
	}
	if (process < 0 || chdir("/") < 0)
		return;
	if (vigil->exemption)
		status_enter_unserved(&(struct status_subject){ pid, .id = vigil->id },
				      vigil->exemption);
	/* It only waits, so a failure here is no reason to leave the container unwatched. */
	privileges_keep(0, 0);
	allowlist_enter(allowed, ARRAY_SIZE(allowed));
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
