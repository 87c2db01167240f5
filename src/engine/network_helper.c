/* SPDX-License-Identifier: MIT */
/* The worker's end of the protocol with b4ns-network. */
#include "network_helper.h"

#include <poll.h>
#include <signal.h>
#include <sys/mman.h>

#include "base/child.h"
#include "base/cleanup.h"
#include "base/error.h"
#include "base/fdpass.h"
#include "cli/helper_programs.h"
#include "cli/log.h"

#define TIMEOUT_MS 20000 /* enough for the largest policy, on a busy machine */

struct received_fds {
	int list[NETWORK_FDS];
	size_t count;
};

/* Returns a memfd. Rules that deny nothing need no firewall, and give an empty one. */
static int write_rules(const struct b4ns_policy *rules)
{
	cleanup_close int file = memfd_create("rules", MFD_CLOEXEC);
	struct b4ns_rule rule;

	if (file < 0)
		return -errno;
	if (!rules || !b4ns_policy_restricts(rules))
		return take_fd(&file);
	for (size_t i = 0; b4ns_policy_rule(rules, i, &rule) > 0; i++) {
		/*
		 * Such a container is refused if it has a network. Until then, let it match only
		 * ::.
		 */
		if (rule.name)
			rule = (struct b4ns_rule){ .bits = 128,
						   .allow = rule.allow,
						   .is_default = rule.is_default,
						   .last_port = UINT16_MAX };
		if (write(file, &rule, sizeof(rule)) != sizeof(rule))
			return -ENOSPC;
	}
	return take_fd(&file);
}

/* Starts the helper with the request already queued. Returns its pid, and our end in *sock. */
static pid_t start_helper(const struct network_request *request, int netns,
			  const struct b4ns_policy *rules, int *sock)
{
	cleanup_close int file = write_rules(rules);
	int pair[2];

	if (file < 0)
		return file;
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
		return -errno;
	*sock = pair[0];

	cleanup_close int theirs = pair[1];
	const int fds[] = { netns, file };
	int r = fdpass_send(*sock, request, sizeof(*request), fds, ARRAY_SIZE(fds));

	if (r < 0)
		return r;
	return helper_start_linked(NETWORK_PROGRAM, theirs);
}

static int receive_answer(int sock, struct network_info *info, struct received_fds *fds)
{
	struct pollfd answer = { .fd = sock, .events = POLLIN };

	if (TEMP_FAILURE_RETRY(poll(&answer, 1, TIMEOUT_MS)) <= 0)
		return -ETIMEDOUT;
	fds->count = ARRAY_SIZE(fds->list);

	int length = fdpass_receive(sock, info, sizeof(*info), fds->list, &fds->count, 0);

	if (length < 0)
		return length;
	return length == sizeof(*info) ? 0 : -EPROTO;
}

static int ask_helper(const struct network_request *request, int netns,
		      const struct b4ns_policy *rules, struct network_info *info,
		      struct received_fds *fds)
{
	cleanup_close int sock = -1;
	pid_t pid = start_helper(request, netns, rules, &sock);

	if (pid < 0)
		return pid;

	int r = receive_answer(sock, info, fds);

	if (r < 0)
		kill(pid, SIGKILL);
	child_wait(pid);
	return r;
}

int network_helper_run(const struct network_request *request, int netns,
		       const struct b4ns_policy *rules, struct network_info *info,
		       int fds[static NETWORK_FDS], struct b4ns_error *error)
{
	struct received_fds received = { 0 };
	size_t next = 0;
	int r = ask_helper(request, netns, rules, info, &received);

	if (r < 0)
		return error_set(error, r, "cannot run " NETWORK_PROGRAM ": %m");
	if (info->error.message[0]) {
		*error = info->error;
		return -EIO;
	}
	for (int i = 0; i < NETWORK_FDS; i++) {
		bool was_sent = (info->fd_mask & 1U << i) && next < received.count;

		fds[i] = was_sent ? received.list[next++] : -1;
	}
	return 0;
}
