/* SPDX-License-Identifier: MIT */
/* The watcher process: it follows the runtime and then the container, through pidfds. */
#include "watcher.h"

#include <string.h>
#include <sys/syscall.h>

#include "base/allowlist.h"
#include "base/cleanup.h"
#include "base/descriptors.h"
#include "base/error.h"
#include "cli/log.h"
#include "cli/privileges.h"
#include "cli/service.h"
#include "detach.h"
#include "handovers.h"
#include "text.h"
#include "worker/status.h"

extern const struct sock_fprog watcher_allowlist; /* from watcher.syscalls */

static int open_process(pid_t pid)
{
	return or_errno(syscall(SYS_pidfd_open, pid, 0));
}

/* To be freed, or NULL. */
static char *absolute(const char *path)
{
	if (*path == '/')
		return strdup(path);

	cleanup_free char *directory = getcwd(NULL, 0);

	return directory ? text_format("%s/%s", directory, path) : NULL;
}

/* It needs CAP_KILL for a container that it refuses. A failure is no reason to stop watching. */
static void confine(void)
{
	privileges_keep(CAPABILITY(KILL), 0);
	allowlist_enter(&watcher_allowlist);
}

/* The engine waits for the end of the pipes that it gave the runtime. */
static void leave_engine(const struct service *service, int process, int events)
{
	const int keep[] = { process,
			     events,
			     service->connection,
			     service->listener.sock,
			     service->log,
			     service->server ? b4ns_server_fd(service->server) : -1 };

	descriptors_close_others(keep, ARRAY_SIZE(keep));
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		descriptors_silence(fd);
	if (service->log >= 0)
		dup2(service->log, STDERR_FILENO);
}

/* pid and its pidfd `process` are the runtime's, until the pid file names the container's. */
static void watch(const struct watched_container *container, struct handovers *handovers, pid_t pid,
		  int process)
{
	/* The pid file's path may be relative to the directory that we leave. */
	cleanup_free char *pid_file = container->pid_file ? absolute(container->pid_file) : NULL;

	if ((container->pid_file && !pid_file) || chdir("/") < 0)
		return;
	/* A status entry takes more calls, but comes with no hand-over to parse. */
	if (!container->exemption)
		confine();
	if (pid_file) {
		handovers_forward(handovers, process);
		pid = pid_file_read(pid_file);
		if (container->own_pid_file)
			unlink(pid_file);
		process = open_process(pid);
	}
	if (process < 0)
		return;
	if (container->exemption) {
		const struct status_subject subject = {
			.pid = pid,
			.id = container->id,
			.traits.net_admin = container->net_admin,
		};

		status_enter_unserved(&subject, container->exemption);
		confine();
	}
	handovers_forward(handovers, process);
	status_leave();
}

int watcher_start(const struct watched_container *container, struct b4ns_error *error)
{
	pid_t self = getpid();
	cleanup_close int runtime = open_process(self);

	/* After a failed create, the pid of an earlier run would pass for this one's. */
	if (container->pid_file)
		unlink(container->pid_file);

	struct handovers handovers = { .events = -1 };
	int r = runtime < 0 ? runtime
			    : handovers_open(&handovers, container->service, container->id);

	if (r == 0)
		r = fork_detached();
	if (r == 0) {
		leave_engine(container->service, runtime, handovers.events);
		log_set_container(container->id);
		log_limit_rate();
		watch(container, &handovers, self, runtime);
		service_close(container->service);
		_exit(EXIT_SUCCESS);
	}
	close_fd(&handovers.events);
	return r < 0 ? error_set(error, r, "cannot watch the container: %m") : 0;
}
