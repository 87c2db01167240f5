/* SPDX-License-Identifier: MIT */
/* The watcher process: it follows the runtime and then the container, through pidfds. */
#include "watcher.h"

#include <signal.h>
#include <string.h>

#include "base/allowlist.h"
#include "base/cleanup.h"
#include "base/descriptors.h"
#include "base/error.h"
#include "base/pidfd.h"
#include "cli/log.h"
#include "cli/privileges.h"
#include "cli/service.h"
#include "detach.h"
#include "handovers.h"
#include "start_request.h"
#include "text.h"
#include "worker/status.h"

extern const struct sock_fprog watcher_allowlist; /* from watcher.syscalls */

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
	privileges_keep(0, CAPABILITY(KILL));
	allowlist_enter(&watcher_allowlist);
}

/* The engine waits for the end of the pipes that it gave the runtime. */
static void leave_engine(const struct service *service, int process, int events, int starts)
{
	const int keep[] = { process,
			     events,
			     starts,
			     service->ports.sock,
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

/* A container that is left without a server, or without its forwarder, must not start. */
static int take_ports(struct handovers *handovers, pid_t pid, int process, struct b4ns_error *error)
{
	int r = service_take_ports(handovers->service, pid, error);

	if (r > 0)
		r = handovers_repeat_first(handovers, error);
	if (r < 0) {
		log_error("%s", error->message);
		process_signal(process, SIGKILL);
	}
	return r;
}

/* None of the container's code has run yet. Confined, we could start no server. */
static void await_start(struct handovers *handovers, struct listen_socket *starts, pid_t pid,
			int process)
{
	struct service *service = handovers->service;
	cleanup_close int request = -1;
	struct b4ns_error error = { "" };
	int r = 0;

	if (handovers_forward(handovers, process, starts->sock))
		request = start_request_accept(starts);
	start_request_close(starts);
	if (request >= 0 && service->ports_at_start)
		r = take_ports(handovers, pid, process, &error);
	service->ports_at_start = false;
	close_fd(&handovers->first.notify);
	confine();
	start_request_answer(request, r, &error);
}

/* pid and its pidfd `process` are the runtime's, until the pid file names the container's. */
static void watch(const struct watched_container *container, struct handovers *handovers,
		  struct listen_socket *starts, pid_t pid, int process)
{
	/* The pid file's path may be relative to the directory that we leave. */
	cleanup_free char *pid_file = container->pid_file ? absolute(container->pid_file) : NULL;
	cleanup_free char *bundle = realpath(container->bundle, NULL);

	if ((container->pid_file && !pid_file) || chdir("/") < 0)
		return;
	/* A status entry takes more calls, but comes with no hand-over to parse. */
	if (!container->exemption && starts->sock < 0)
		confine();
	if (pid_file) {
		handovers_forward(handovers, process, -1);
		pid = pid_file_read(pid_file);
		if (container->own_pid_file)
			unlink(pid_file);
		process = process_open(pid);
	}
	if (process < 0)
		return;
	if (container->exemption) {
		const struct status_subject subject = {
			.pid = pid,
			.id = container->id,
			.bundle = bundle,
			.traits.net_admin = container->net_admin,
		};

		status_enter_unserved(&subject, container->exemption);
		confine();
	}
	if (starts->sock >= 0)
		await_start(handovers, starts, pid, process);
	handovers_forward(handovers, process, -1);
	status_leave();
}

int watcher_start(const struct watched_container *container, struct b4ns_error *error)
{
	pid_t self = getpid();
	cleanup_close int runtime = process_open(self);

	/* After a failed create, the pid of an earlier run would pass for this one's. */
	if (container->pid_file)
		unlink(container->pid_file);

	struct service *service = container->service;
	struct listen_socket starts = { .sock = -1 };

	/* Without that socket, the ports stay with the forwarder. */
	if (service->ports_at_start)
		service->ports_at_start = start_request_listen(&starts, container->id);
	/* `start` then waits until the hand-over has been answered, and so the interface is up. */
	else if (service->server && container->pid_file &&
		 b4ns_policy_interface(service->policy) == B4NS_INTERFACE_ON)
		start_request_listen(&starts, container->id);

	struct handovers handovers = { .events = -1 };
	int r = runtime < 0 ? runtime : handovers_open(&handovers, service, container->id);

	if (r == 0)
		r = fork_detached();
	if (r == 0) {
		leave_engine(service, runtime, handovers.events, starts.sock);
		log_set_container(container->id);
		log_limit_rate();
		watch(container, &handovers, &starts, self, runtime);
		start_request_close(&starts);
		service_close(service);
		_exit(EXIT_SUCCESS);
	}
	start_request_close(&starts);
	close_fd(&handovers.events);
	return r < 0 ? error_set(error, r, "cannot watch the container: %m") : 0;
}
