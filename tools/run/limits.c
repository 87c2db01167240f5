/* SPDX-License-Identifier: MIT */
/* Finding out before the command starts that a limit would leave it without a network. */
#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>

#include "base/cleanup.h"
#include "cli/log.h"
#include "run.h"

/* For a call that a namespace helper makes, beside a few threads, waiting calls and DNS queries. */
#define SPARE_DESCRIPTORS 24

static void do_nothing(int number)
{
	(void)number;
}

/* Unlike SIG_IGN, a handler does not outlive exec. */
void limits_survive_file_size(void)
{
	if (signal(SIGXFSZ, do_nothing) == SIG_IGN)
		signal(SIGXFSZ, SIG_IGN);
}

int limits_check_descriptors(struct b4ns_error *error)
{
	int spares[SPARE_DESCRIPTORS], r = 0;
	size_t count = 0;

	while (r >= 0 && count < ARRAY_SIZE(spares))
		r = spares[count++] = or_errno(fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0));
	while (count)
		close_fd(&spares[--count]);
	return r < 0 ? describe_failure(error, r, "the worker has no descriptors to spare: %m") : 0;
}

/*
 * The first call on an inet socket takes all that serving needs: access to the caller,
 * and a process that enters its network. A disconnect has no other effect.
 */
int limits_try_call(struct b4ns_error *error)
{
	const struct sockaddr nowhere = { AF_UNSPEC };
	cleanup_close int sock = or_errno(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
	int r;

	/* ECONNABORTED is from the successor of a worker that died during the call. */
	do
		r = sock < 0 ? sock : or_errno(connect(sock, &nowhere, sizeof(nowhere)));
	while (r == -ECONNABORTED);
	return r < 0 ? describe_failure(error, r, "the worker cannot serve a call: %m") : 0;
}

const char *limits_way_out(int code)
{
	switch (code) {
	case -EMFILE:
		return " (raise ulimit -n)";
	case -EAGAIN:
		return " (raise ulimit -u, or the cgroup's pids.max)";
	default:
		return "";
	}
}
