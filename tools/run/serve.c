/* SPDX-License-Identifier: MIT */
/* The keeper and worker of b4ns-run. They last while the command or any descendant does. */
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/child.h"
#include "base/cleanup.h"
#include "base/descriptors.h"
#include "base/error.h"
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

/* Returns in each worker that the keeper forks. */
static int start_worker(struct service *service, struct b4ns_error *error)
{
	unsigned *traps = &service->launcher.traps;
	size_t count = 1;
	int notify;
	int r = worker_detach(error);
	/* Even after a failure: closing on an unread message would reset the channel. */
	int length = fdpass_receive(service->channel, traps, sizeof(*traps), &notify, &count, 0);

	if (r < 0)
		return r;
	if (length != sizeof(*traps) || count == 0)
		return error_set(error, length < 0 ? length : -EPROTO,
				 "the worker got no seccomp descriptor: %m");
	return worker_start(&service->worker, &service->launcher, notify, error);
}

static int set_up(struct service *service, struct b4ns_error *error)
{
	struct worker *worker = &service->worker;
	int sockets[RELAY_SOCKETS_MAX];
	size_t count = ARRAY_SIZE(sockets);
	char byte;
	int r = start_worker(service, error);
	bool is_replacement = worker->keeper.replaces;

	/*
	 * The worker, and not the keeper, receives the DNS relay's sockets, because it must be able
	 * to free port 53 by closing them. This message too is read even after a failure.
	 */
	fdpass_receive(service->channel, &byte, 1, sockets, &count,
		       is_replacement ? MSG_DONTWAIT : 0);
	if (r < 0)
		return r;
	if (!flag_dns)
		resolver_daemons_deny(worker->context);
	if (count > 0 || (flag_dns && is_replacement)) {
		r = dns_for_launcher(&worker->dns, worker->context, sockets, count);
		if (r < 0)
			return error_set(error, r, "cannot start the DNS relay: %m");
	}
	/* A replacement serves with the descriptors that it has: the command is running already. */
	if (is_replacement)
		return 0;
	return limits_check_descriptors(error);
}

static int serve(struct service *service)
{
	const int keep[] = { service->worker.keeper.command, service->channel };
	struct start_result result = { 0 };

	descriptors_close_others(keep, ARRAY_SIZE(keep));

	int r = set_up(service, &result.error);

	result.code = r < 0 ? r : 0;

	/* The launcher still waits if the first worker died before it could answer. */
	bool answered = fdpass_send(service->channel, &result, sizeof(result), NULL, 0) >= 0;

	if (r < 0 && !answered && service->worker.keeper.replaces)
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
	int child = or_errno(syscall(SYS_clone, 0L, 0L, 0L, 0L, 0L));

	if (child == 0) {
		int keeper = or_errno(fork());

		if (keeper == 0)
			_exit(serve(service) < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
		_exit(keeper < 0 ? -keeper : 0); /* the exit status carries fork's errno */
	}

	int status = child_wait(child);
	if (status < 0)
		return status;
	return WIFEXITED(status) ? -WEXITSTATUS(status) : -EINTR;
}

static int start_keeper(struct b4ns_policy *policy, char **command)
{
	/* The launcher becomes the command, so this is the command's pidfd too. */
	cleanup_close int pidfd = or_errno(syscall(SYS_pidfd_open, getpid(), 0));
	int pair[2];

	if (pidfd < 0)
		return pidfd;
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
		return -errno;

	cleanup_close int ours = pair[0];
	cleanup_close int theirs = pair[1];
	struct service service = {
		.worker = { .policy = policy, .keeper = { .channel = -1, .command = pidfd } },
		.launcher = { .pid = getpid(), .command = command },
		.channel = theirs,
	};
	int r = fork_twice(&service);

	return r < 0 ? r : take_fd(&ours);
}

int serve_start(struct b4ns_policy *policy, char **command, struct b4ns_error *error)
{
	int channel = start_keeper(policy, command);

	if (channel < 0)
		return error_set(error, channel, "cannot start the worker: %m");
	return channel;
}
