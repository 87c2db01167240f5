/* SPDX-License-Identifier: MIT */
/* The keeper and worker of b4ns-run. They last while the command or any descendant does. */
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/descriptors.h"
#include "base/fdpass.h"
#include "cli/flags.h"
#include "cli/log.h"
#include "run.h"
#include "worker/worker.h"

struct service {
	struct worker worker;
	struct status_subject launcher;
	int channel;
};

/*
 * Only the worker may hold the relay's sockets, since it closes them to yield port 53.
 * r is the outcome so far.
 */
static int start_dns(struct service *service, int r, struct b4ns_error *error)
{
	struct worker *worker = &service->worker;
	int fds[RELAY_SOCKETS_MAX];
	size_t count = ARRAY_SIZE(fds);
	char byte;

	/* Even after a failure: closing on an unread message would reset the channel. */
	fdpass_receive(service->channel, &byte, 1, fds, &count,
		       worker->keeper.replaces ? MSG_DONTWAIT : 0);
	if (r < 0)
		return r;
	if (count || (flag_dns && worker->keeper.replaces))
		r = dns_for_launcher(&worker->dns, worker->context, fds, count);
	return r < 0 ? describe_failure(error, r, "cannot start the DNS relay: %m") : 0;
}

static int set_up(struct service *service, struct b4ns_error *error)
{
	unsigned *traps = &service->launcher.traps;
	size_t count = 1;
	int notify, r = worker_detach(error);
	int length = fdpass_receive(service->channel, traps, sizeof(*traps), &notify, &count, 0);

	if (r >= 0 && (length != sizeof(*traps) || !count))
		r = describe_failure(error, length < 0 ? length : -EPROTO,
				     "the worker got no seccomp descriptor: %m");
	if (r >= 0)
		r = worker_start(&service->worker, &service->launcher, notify, error);
	if (r >= 0 && !flag_dns)
		resolver_daemons_deny(service->worker.context);
	r = start_dns(service, r, error);
	/* A successor serves with what there is: its command is running already. */
	return r < 0 || service->worker.keeper.replaces ? r : limits_check_descriptors(error);
}

static int serve(struct service *service)
{
	const int keep[] = { service->worker.keeper.command, service->channel };
	struct start_result result = { 0 };

	descriptors_close_others(keep, ARRAY_SIZE(keep));

	int r = set_up(service, &result.error);

	result.code = r < 0 ? r : 0;
	/* The launcher still waits if the first worker died before it could answer. */
	if (fdpass_send(service->channel, &result, sizeof(result), NULL, 0) < 0 && r < 0 &&
	    service->worker.keeper.replaces)
		log_error("cannot replace the worker: %s", result.error.message);
	shutdown(service->channel, SHUT_RDWR);
	close(service->channel);
	if (r >= 0)
		r = worker_serve(&service->worker, NULL, 0);
	worker_release(&service->worker);
	return r;
}

/*
 * The command must find no child that it did not make, so the keeper is a
 * grandchild. The child between has no exit signal: fork's SIGCHLD would stay
 * pending across the exec, if the caller has it blocked.
 */
static int fork_twice(struct service *service)
{
	int status, child = or_errno(syscall(SYS_clone, 0L, 0L, 0L, 0L, 0L));

	if (child == 0) {
		int keeper = or_errno(fork());

		if (keeper == 0)
			_exit(serve(service) < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
		_exit(keeper < 0 ? -keeper : 0);
	}
	if (child < 0)
		return child;
	if (waitpid(child, &status, __WALL) < 0)
		return -errno;
	return WIFEXITED(status) ? -WEXITSTATUS(status) : -EINTR;
}

int serve_start(struct b4ns_policy *policy, char **command, struct b4ns_error *error)
{
	struct service service = { { policy, { -1 } }, { .pid = getpid(), .command = command } };
	int pair[2] = { -1, -1 };
	int *pidfd = &service.worker.keeper.command; /* the launcher's, and so the command's */
	int r = *pidfd = or_errno(syscall(SYS_pidfd_open, service.launcher.pid, 0));

	if (r >= 0)
		r = or_errno(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair));
	service.channel = pair[1];
	if (r >= 0)
		r = fork_twice(&service);
	close_fd(pidfd);
	close_fd(&service.channel);
	if (r >= 0)
		return pair[0];
	close_fd(&pair[0]);
	return describe_failure(error, r, "cannot start the worker: %m");
}
