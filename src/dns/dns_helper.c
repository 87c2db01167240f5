/* SPDX-License-Identifier: MIT */
#include "dns_helper.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/fdpass.h"
#include "cli/helper_programs.h"

#define LOOK_EVERY_MS 10
#define TOLERATED_NAPS 30
#define AWAIT_MS 2000
#define OVERDUE_MS 5000

int dns_helper_start(struct dns_helper *helper, char request, int netns, int root)
{
	const int fds[] = { netns, root };
	int pair[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
		return -errno;

	cleanup_close int link = pair[0];
	int pid = fdpass_send(link, &request, 1, fds, root < 0 ? 1 : 2);

	if (pid >= 0)
		pid = helper_start_linked(DNS_PROGRAM, pair[1]);
	close(pair[1]);
	if (pid < 0)
		return pid;
	*helper = (struct dns_helper){ .link = take_fd(&link), .pid = pid, .started = now_ms() };
	return 0;
}

/* The letter of proc_pid_stat(5), or 0. */
static int state_of(pid_t pid)
{
	char path[32], text[64] = "";

	snprintf(path, sizeof(path), "/proc/%d/stat", pid);

	cleanup_close int file = open(path, O_RDONLY | O_CLOEXEC);
	const char *name_end = read(file, text, sizeof(text) - 3) > 0 ? strrchr(text, ')') : NULL;

	return name_end ? name_end[2] : 0;
}

void dns_helper_check(const struct dns_helper *helper)
{
	/* A file system of the container's can hold it even past this signal, so we do not wait. */
	if (now_ms() - helper->started > OVERDUE_MS || state_of(helper->pid) == 'T')
		kill(helper->pid, SIGKILL);
}

bool dns_helper_await(struct dns_helper *helper)
{
	struct pollfd hangup = { helper->link };

	while (helper->naps < TOLERATED_NAPS && now_ms() - helper->started < AWAIT_MS) {
		if (poll(&hangup, 1, LOOK_EVERY_MS) > 0)
			return true;

		int state = state_of(helper->pid);

		/* On a busy machine it waits for a processor, a disk or a lock of the kernel's. */
		helper->naps += state != 'R' && state != 'D';
		dns_helper_check(helper);
	}
	return poll(&hangup, 1, 0) > 0;
}

int dns_helper_finish(struct dns_helper *helper, struct dns_result *result)
{
	cleanup_close int link = take_fd(&helper->link);
	int status = 0;

	/* From here on, it has no copy of a socket that the relay may have to close. */
	waitpid(helper->pid, &status, 0);
	result->count = ARRAY_SIZE(result->fds);

	int r = fdpass_receive(link, &result->answer, sizeof(result->answer), result->fds,
			       &result->count, MSG_DONTWAIT);

	if (r == sizeof(result->answer))
		return 1;
	return WIFSIGNALED(status) ? -EINTR : r < 0 ? r : 0;
}

void dns_helper_abandon(struct dns_helper *helper)
{
	if (helper->link >= 0)
		kill(helper->pid, SIGKILL);
	close_fd(&helper->link);
}
