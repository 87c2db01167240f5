/* SPDX-License-Identifier: MIT */
/* The worker of b4ns-run. It lives until the command and all that it left behind have ended. */
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "cleanup.h"
#include "descriptors.h"
#include "fdpass.h"
#include "log.h"
#include "run.h"
#include "worker.h"

struct service {
	struct worker worker;
	struct status_subject launcher;
	int pidfd; /* the launcher's, and so the command's */
	int channel;
};

/*
 * Whoever reads the command's standard error waits for its end, and may reap
 * the command only then. Before Linux 6.11, the worker waits for that reaping.
 */
static bool on_command_exit(void *data)
{
	(void)data;
	descriptors_silence(STDERR_FILENO);
	return false;
}

static int set_up(struct service *service, struct b4ns_error *error)
{
	struct worker *worker = &service->worker;
	unsigned *traps = &service->launcher.traps;
	int fds[1 + RELAY_SOCKETS_MAX];
	size_t count = ARRAY_SIZE(fds);
	int r = worker_detach(error);

	/* Even after a failure: closing on an unread message would reset the channel. */
	int length = fdpass_receive(service->channel, traps, sizeof(*traps), fds, &count, 0);

	if (r < 0)
		return r;
	if (length != sizeof(*traps) || !count)
		return describe_failure(error, length < 0 ? length : -EPROTO,
					"the worker got no seccomp descriptor: %m");
	r = worker_start(worker, &service->launcher, fds[0], error);
	if (r < 0 || count == 1)
		return r;
	r = dns_for_launcher(&worker->dns, worker->context, fds + 1, count - 1);
	return r < 0 ? describe_failure(error, r, "cannot start the DNS relay: %m") : 0;
}

static int serve(struct service *service)
{
	const int keep[] = { service->pidfd, service->channel };
	struct b4ns_error error = { 0 };

	descriptors_close_others(keep, ARRAY_SIZE(keep));

	int r = set_up(service, &error);

	if (r >= 0)
		error.message[0] = '\0';
	fdpass_send(service->channel, &error, sizeof(error), NULL, 0);
	close(service->channel);
	if (r >= 0)
		r = worker_serve(&service->worker,
				 &(struct watch){ service->pidfd, on_command_exit }, 1);
	worker_release(&service->worker);
	return r;
}

/*
 * The command must find no child that it did not make, so the worker is a
 * grandchild. The child between has no exit signal: fork's SIGCHLD would stay
 * pending across the exec, if the caller has it blocked.
 */
static int fork_twice(struct service *service)
{
	int status, child = or_errno(syscall(SYS_clone, 0L, 0L, 0L, 0L, 0L));

	if (child == 0) {
		int worker = or_errno(fork());

		if (worker == 0)
			_exit(serve(service) < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
		_exit(worker < 0 ? -worker : 0);
	}
	if (child < 0)
		return child;
	if (waitpid(child, &status, __WALL) < 0)
		return -errno;
	return WIFEXITED(status) ? -WEXITSTATUS(status) : -EINTR;
}

int serve_start(struct b4ns_policy *policy, char **command, struct b4ns_error *error)
{
	struct service service = { { policy }, { .pid = getpid(), .command = command } };
	int pair[2] = { -1, -1 };
	int r = service.pidfd = or_errno(syscall(SYS_pidfd_open, service.launcher.pid, 0));

	if (r >= 0)
		r = or_errno(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair));
	service.channel = pair[1];
	if (r >= 0)
		r = fork_twice(&service);
	close_fd(&service.pidfd);
	close_fd(&service.channel);
	if (r >= 0)
		return pair[0];
	close_fd(&pair[0]);
	return describe_failure(error, r, "cannot start the worker: %m");
}
