/* SPDX-License-Identifier: MIT */
#include "network_helper.h"

#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/fdpass.h"
#include "cli/helper_programs.h"
#include "cli/log.h"

#define PATIENCE_MS 20000 /* enough for the largest policy, on a busy machine */

/* Rules that deny nothing need no firewall, and give an empty file. */
static int write_rules(const struct b4ns_policy *rules)
{
	cleanup_close int file = memfd_create("rules", MFD_CLOEXEC);
	bool restricts = rules && b4ns_policy_restricts(rules);
	struct b4ns_rule rule;

	if (file < 0)
		return -errno;
	for (size_t i = 0; restricts && b4ns_policy_rule(rules, i, &rule) > 0; i++)
		if (write(file, &rule, sizeof(rule)) != sizeof(rule))
			return -ENOSPC;
	return take_fd(&file);
}

static int ask_helper(struct survey *survey, int *fds, size_t *count, int netns,
		      const struct survey_request *request, const struct b4ns_policy *rules)
{
	cleanup_close int file = write_rules(rules);
	int pair[2];

	if (file < 0)
		return file;
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
		return -errno;

	cleanup_close int link = pair[0];
	int pid = fdpass_send(link, request, sizeof(*request), (int[]){ netns, file }, 2);

	if (pid >= 0)
		pid = helper_start_linked(SURVEY_PROGRAM, pair[1]);
	close(pair[1]);
	if (pid < 0)
		return pid;

	int r = TEMP_FAILURE_RETRY(poll(&(struct pollfd){ link, POLLIN }, 1, PATIENCE_MS)) > 0
			? fdpass_receive(link, survey, sizeof(*survey), fds, count, 0)
			: -ETIMEDOUT;

	if (r != sizeof(*survey))
		kill(pid, SIGKILL);
	waitpid(pid, NULL, 0);
	if (r < 0)
		return r;
	return r == sizeof(*survey) ? 0 : -EPROTO;
}

int survey_take(struct survey *survey, int fds[static SURVEY_FDS], int netns,
		const struct survey_request *request, const struct b4ns_policy *rules,
		struct b4ns_error *error)
{
	int received[SURVEY_FDS] = { 0 };
	size_t count = ARRAY_SIZE(received);
	int r = ask_helper(survey, received, &count, netns, request, rules);

	if (r < 0)
		return describe_failure(error, r, "cannot run " SURVEY_PROGRAM ": %m");
	if (survey->error.message[0]) {
		*error = survey->error;
		return -EIO;
	}
	for (size_t i = 0, next = 0; i < SURVEY_FDS; i++)
		fds[i] = survey->fds & 1U << i && next < count ? received[next++] : -1;
	return 0;
}
