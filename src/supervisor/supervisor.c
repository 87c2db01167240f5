/* SPDX-License-Identifier: MIT */
/* The supervisor's event loop, and what it does on each signal. */
#include "supervisor.h"

#include <poll.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/events.h"
#include "cli/log.h"
#include "cli/settings.h"
#include "containers.h"
#include "worker/worker.h"

enum {
	POLL_SIGNALS,
	POLL_EXIT,
	POLL_LISTENER,
	POLL_PENDING, /* and one more for each further pending connection */
};

static void reap_children(struct supervisor *supervisor)
{
	int status;
	pid_t pid;

	while ((pid = waitpid(-1, &status, WNOHANG)) > 0) {
		if (pid == supervisor->etcd.pid)
			etcd_helper_exited(&supervisor->etcd);
		else
			containers_keeper_exited(supervisor, pid, status);
	}
}

int supervisor_reserve_ports(struct supervisor *supervisor, struct b4ns_policy *policy,
			     struct b4ns_error *error)
{
	int r = worker_reserve_ports(policy, error);

	/* A reload may not bring in a port that is taken, unless we lack one already. */
	bool may_lack = supervisor->lacks_ports || policy == supervisor->policy;

	if (r != -EADDRINUSE || !may_lack || !containers_have_adopted(supervisor))
		return r;
	log_warning("no new container can start until those of the earlier supervisor free a "
		    "port: %s",
		    error->message);
	supervisor->lacks_ports = true;
	return 0;
}

static int adopt_policy(void *data, struct b4ns_policy *fresh, struct b4ns_error *error)
{
	struct supervisor *supervisor = data;
	int r = b4ns_policy_inherit(fresh, supervisor->policy, error);

	if (r < 0)
		return r;
	r = supervisor_reserve_ports(supervisor, fresh, error);
	if (r < 0)
		return r;
	b4ns_policy_free(supervisor->policy);
	supervisor->policy = fresh;
	return 0;
}

static void reload(struct supervisor *supervisor)
{
	if (settings_reload(supervisor->policy, adopt_policy, supervisor))
		containers_reload(supervisor);
}

/* Returns whether the signal asks us to stop. */
static bool handle_signal(struct supervisor *supervisor)
{
	struct signalfd_siginfo info;

	if (read(supervisor->signals, &info, sizeof(info)) != sizeof(info))
		return false;
	if (info.ssi_signo == SIGCHLD)
		reap_children(supervisor);
	if (info.ssi_signo == SIGHUP)
		reload(supervisor);
	return info.ssi_signo == SIGTERM || info.ssi_signo == SIGINT;
}

static bool at_end_of_file(int fd)
{
	char discarded[256];
	ssize_t length = read(fd, discarded, sizeof(discarded));

	if (length < 0)
		return errno != EAGAIN && errno != EINTR;
	return length == 0;
}

/* Fills in fds, and polls them until `wake` at the latest. INT64_MAX is never. */
static int wait_for_work(const struct supervisor *supervisor, struct pollfd *fds, int64_t wake)
{
	int64_t now = now_ms();

	fds[POLL_SIGNALS] = for_reading(supervisor->signals);
	fds[POLL_EXIT] = for_reading(supervisor->exit_fd);
	fds[POLL_LISTENER] = for_reading(supervisor->listener.sock);
	if (now < supervisor->accept_after) {
		fds[POLL_LISTENER].fd = -1;
		wake = MIN(wake, supervisor->accept_after);
	}
	for (size_t i = 0; i < supervisor->pending_count; i++) {
		fds[POLL_PENDING + i] = for_reading(supervisor->pending[i].sock);
		wake = MIN(wake, supervisor->pending[i].deadline);
	}

	int timeout = wake == INT64_MAX ? -1 : (int)MAX(wake - now, 0);

	return or_errno(poll(fds, POLL_PENDING + supervisor->pending_count, timeout));
}

int supervisor_run(struct supervisor *supervisor)
{
	for (;;) {
		struct pollfd fds[POLL_PENDING + PENDING_CONNECTIONS_MAX];
		int64_t next_sweep = containers_sweep(supervisor);
		int64_t next_restart = etcd_helper_restart_if_due(&supervisor->etcd);
		int r = wait_for_work(supervisor, fds, MIN(next_sweep, next_restart));

		if (r < 0 && r != -EINTR)
			return log_failure(r, "cannot wait for hand-overs: %m");
		/* Backwards, because removing a connection moves those after it. */
		for (size_t i = supervisor->pending_count; i-- > 0;)
			pending_dispatch(supervisor, i, fds[POLL_PENDING + i].revents);
		if (fds[POLL_SIGNALS].revents && handle_signal(supervisor))
			return 0;
		if (fds[POLL_EXIT].revents && at_end_of_file(supervisor->exit_fd))
			return 0;
		if (fds[POLL_LISTENER].revents)
			pending_accept(supervisor);
	}
}

void supervisor_release(struct supervisor *supervisor)
{
	pending_release(supervisor);
	containers_release(supervisor);
	etcd_helper_release(&supervisor->etcd);
	close_fd(&supervisor->listener.sock);
	close_fd(&supervisor->signals);
	close_fd(&supervisor->exit_fd);
	close_fd(&supervisor->idle_fd);
}
