/* SPDX-License-Identifier: MIT */
/* Finds out, before the command starts, whether a resource limit leaves it without a network. */
#include "rlimits.h"

#include <signal.h>
#include <sys/socket.h>

#include "base/cleanup.h"
#include "base/error.h"

static void do_nothing(int number)
{
	(void)number;
}

/* exec resets a handler to the default, but would pass SIG_IGN on to the command. */
void limits_survive_file_size(void)
{
	if (signal(SIGXFSZ, do_nothing) == SIG_IGN)
		signal(SIGXFSZ, SIG_IGN);
}

/*
 * For the first call on an inet socket, the worker needs all that it ever will: access to the
 * caller, and a process that enters its network. A connect to AF_UNSPEC has no other effect.
 */
static int make_trapped_call(void)
{
	const struct sockaddr disconnect = { .sa_family = AF_UNSPEC };
	cleanup_close int sock = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

	if (sock < 0)
		return -errno;
	/* ECONNABORTED comes from the replacement of a worker that died during the call. */
	while (connect(sock, &disconnect, sizeof(disconnect)) < 0)
		if (errno != ECONNABORTED)
			return -errno;
	return 0;
}

int limits_try_call(struct b4ns_error *error)
{
	int r = make_trapped_call();

	return r < 0 ? error_set(error, r, "the worker cannot serve a call: %m") : 0;
}

const char *limits_advice(int code)
{
	switch (code) {
	case -EMFILE:
		return " (raise ulimit -n)";
	case -ETOOMANYREFS:
		return " (raise ulimit -n, which also limits the descriptors that all your "
		       "processes have in flight)";
	case -EAGAIN:
		return " (raise ulimit -u, or the cgroup's pids.max)";
	default:
		return "";
	}
}
