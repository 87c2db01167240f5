/* SPDX-License-Identifier: MIT */
#include "supervisor.h"

#include <poll.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "cli/log.h"
#include "cli/settings.h"
#include "instance_lock.h"
#include "worker/worker.h"

enum {
	POLL_SIGNALS,
	POLL_EXIT,
	POLL_LISTENER,
	POLL_ARRIVALS,
};

static void reap(struct supervisor *supervisor)
{
	int status;

	for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
		if (pid == supervisor->mirror.pid)
			mirror_ended(&supervisor->mirror);
		else
			containers_keeper_ended(supervisor, pid, status);
	}
}

static int adopt_policy(void *data, struct b4ns_policy *fresh, struct b4ns_error *error)
{
	struct supervisor *supervisor = data;
	int r = b4ns_policy_inherit(fresh, supervisor->policy, error)
			?: worker_reserve_ports(fresh, error);

	if (r < 0)
		return r;
	b4ns_policy_free(supervisor->policy);
	supervisor->policy = fresh;
	return 0;
}

static void reload(struct supervisor *supervisor)
{
	if (lineage_has_orphans())
		log_warning("a reload does not reach the containers of an earlier supervisor: send "
			    "SIGHUP to the workers that b4nsctl status shows");
	if (settings_reload(supervisor->policy, adopt_policy, supervisor))
		containers_reload(supervisor);
}

static bool signal_says_stop(struct supervisor *supervisor)
{
	struct signalfd_siginfo info;

	if (read(supervisor->signals, &info, sizeof(info)) != sizeof(info))
		return false;
	if (info.ssi_signo == SIGCHLD)
		reap(supervisor);
	if (info.ssi_signo == SIGHUP)
		reload(supervisor);
	return info.ssi_signo == SIGTERM || info.ssi_signo == SIGINT;
}

static bool at_end_of_file(int fd)
{
	char discarded[256];
	ssize_t length = read(fd, discarded, sizeof(discarded));

	return length == 0 || (length < 0 && errno != EAGAIN && errno != EINTR);
}

static int wait_for_work(const struct supervisor *supervisor, struct pollfd *fds, int64_t wake)
{
	int64_t now = now_ms();
	bool paused = now < supervisor->accept_after;

	if (paused && supervisor->accept_after < wake)
		wake = supervisor->accept_after;
	fds[POLL_SIGNALS] = (struct pollfd){ supervisor->signals, POLLIN };
	fds[POLL_EXIT] = (struct pollfd){ supervisor->exit_fd, POLLIN };
	fds[POLL_LISTENER] = (struct pollfd){ paused ? -1 : supervisor->listener.sock, POLLIN };
	for (size_t i = 0; i < supervisor->arrival_count; i++) {
		const struct arrival *arrival = &supervisor->arrivals[i];

		fds[POLL_ARRIVALS + i] = (struct pollfd){ arrival->connection, POLLIN };
		if (arrival->deadline < wake)
			wake = arrival->deadline;
	}
	if (wake < now)
		wake = now;
	return or_errno(poll(fds, POLL_ARRIVALS + supervisor->arrival_count,
			     wake == INT64_MAX ? -1 : (int)(wake - now)));
}

int supervisor_run(struct supervisor *supervisor)
{
	for (;;) {
		struct pollfd fds[POLL_ARRIVALS + ARRIVALS_MAX];
		int64_t sweep_at = containers_sweep(supervisor);
		int64_t mirror_at = mirror_attend(&supervisor->mirror);
		int r = wait_for_work(supervisor, fds, MIN(sweep_at, mirror_at));

		if (r < 0 && r != -EINTR)
			return log_failure(r, "cannot wait for hand-overs: %m");
		/* From the end, so that a removal moves none that is still to come. */
		for (size_t i = supervisor->arrival_count; i-- > 0;)
			arrivals_attend(supervisor, i, fds[POLL_ARRIVALS + i].revents);
		if ((fds[POLL_SIGNALS].revents && signal_says_stop(supervisor)) ||
		    (fds[POLL_EXIT].revents && at_end_of_file(supervisor->exit_fd)))
			return 0;
		if (fds[POLL_LISTENER].revents)
			arrivals_accept(supervisor);
	}
}

void supervisor_release(struct supervisor *supervisor)
{
	while (supervisor->arrival_count)
		arrivals_remove(supervisor, supervisor->arrival_count - 1);
	containers_release(supervisor);
	mirror_release(&supervisor->mirror);
	close_fd(&supervisor->listener.sock);
	close_fd(&supervisor->signals);
	close_fd(&supervisor->exit_fd);
	close_fd(&supervisor->idle_fd);
}
