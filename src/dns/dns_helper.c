/* SPDX-License-Identifier: MIT */
/* Starts b4ns-dns, waits for it within bounds, and takes its answer. */
#include "dns_helper.h"

#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/child.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/fdpass.h"
#include "base/procfs.h"
#include "cli/helper_programs.h"

/* dns_helper_await gives up after so many polls that find the helper asleep, or after so long. */
#define POLL_MS 10
#define SLEEPING_POLLS 30
#define AWAIT_MS 2000
#define KILL_AFTER_MS 5000

int dns_helper_start(struct dns_helper *helper, char request, int netns, int root)
{
	const int fds[] = { netns, root };
	int pair[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
		return -errno;

	cleanup_close int ours = pair[0];
	cleanup_close int theirs = pair[1];
	int r = fdpass_send(ours, &request, 1, fds, root < 0 ? 1 : 2);

	if (r < 0)
		return r;

	pid_t pid = helper_start_linked(DNS_PROGRAM, theirs);

	if (pid < 0)
		return pid;
	*helper = (struct dns_helper){ .link = take_fd(&ours), .pid = pid, .started_ms = now_ms() };
	return 0;
}

/* The letter of proc_pid_stat(5), or 0. */
static int state_of(pid_t pid)
{
	struct proc_stat fields;

	return proc_stat_read(pid, &fields) < 0 ? 0 : fields.state;
}

void dns_helper_check(const struct dns_helper *helper)
{
	/* No wait follows: a file system of the container's can block it even after SIGKILL. */
	if (now_ms() - helper->started_ms > KILL_AFTER_MS || state_of(helper->pid) == 'T')
		kill(helper->pid, SIGKILL);
}

bool dns_helper_await(struct dns_helper *helper)
{
	struct pollfd hangup = { .fd = helper->link };

	while (helper->times_asleep < SLEEPING_POLLS && now_ms() - helper->started_ms < AWAIT_MS) {
		if (poll(&hangup, 1, POLL_MS) > 0)
			return true;

		int state = state_of(helper->pid);

		/*
		 * In these two it waits for a CPU, a disk or a kernel lock, as on a busy machine.
		 */
		if (state != 'R' && state != 'D')
			helper->times_asleep++;
		dns_helper_check(helper);
	}
	return poll(&hangup, 1, 0) > 0;
}

int dns_result_receive(int link, struct dns_result *result)
{
	result->count = ARRAY_SIZE(result->fds);

	int r = fdpass_receive(link, &result->answer, sizeof(result->answer), result->fds,
			       &result->count, MSG_DONTWAIT);

	return r < 0 ? r : r == sizeof(result->answer);
}

int dns_helper_finish(struct dns_helper *helper, struct dns_result *result)
{
	cleanup_close int link = take_fd(&helper->link);
	/* Once reaped, it has no copy of a socket that the relay may have to close. */
	int status = child_wait(helper->pid);
	int r = dns_result_receive(link, result);

	if (r <= 0 && status > 0 && WIFSIGNALED(status))
		return -EINTR;
	return r;
}

void dns_helper_abandon(struct dns_helper *helper)
{
	if (helper->link >= 0)
		kill(helper->pid, SIGKILL);
	close_fd(&helper->link);
}
