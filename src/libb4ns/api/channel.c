/* SPDX-License-Identifier: MIT */
/*
 * Starting a container without an OCI runtime. Its first process sends the notify descriptor, with
 * the filter's B4NS_TRAP_ bits as the data, and gets one byte back once a context serves it.
 */
#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/fdpass.h"
#include "context.h"

static int send_and_wait(int channel, int notify, unsigned traps)
{
	char ack;
	int r = fdpass_send(channel, &traps, sizeof(traps), &notify, 1);

	if (r >= 0)
		r = or_errno(TEMP_FAILURE_RETRY(read(channel, &ack, sizeof(ack))));
	/* The peer has closed the channel, after reading our message or before. */
	if (r == 0 || r == -ECONNRESET)
		return -EPIPE;
	return r < 0 ? r : 0;
}

/* Other families drop a descriptor in silence, and without blocking we could not wait. */
static int check_channel(int channel)
{
	int domain;
	socklen_t length = sizeof(domain);

	if (getsockopt(channel, SOL_SOCKET, SO_DOMAIN, &domain, &length) < 0)
		return -errno;

	int flags = fcntl(channel, F_GETFL);
	if (flags < 0)
		return -errno;
	return domain == AF_UNIX && !(flags & O_NONBLOCK) ? 0 : -EINVAL;
}

int b4ns_filter_send(int channel, unsigned traps, struct b4ns_error *error)
{
	int r = check_channel(channel);
	if (r < 0)
		return error_set(
			error, r,
			"cannot use the channel, which must be a blocking Unix socket: %m");

	cleanup_close int notify = b4ns_filter_install(&traps, error);
	if (notify < 0)
		return notify;

	r = send_and_wait(channel, notify, traps);
	if (r < 0)
		return error_set(error, r, "the seccomp filter will not be served: %s",
				 strerror(-r));
	return 0;
}

/* Consumes notify. */
static int attach_and_ack(struct b4ns_context *context, int notify, int channel)
{
	const char ack = 0;
	int r = b4ns_context_attach(context, notify);

	if (r < 0)
		return r;
	return fdpass_send(channel, &ack, sizeof(ack), NULL, 0);
}

int b4ns_context_receive(struct b4ns_context **context, struct b4ns_policy *policy, int channel,
			 pid_t pid, unsigned flags, struct b4ns_error *error)
{
	struct b4ns_context *made;
	cleanup_close int notify = -1;
	size_t count = 1;
	unsigned traps;

	if (flags & ~CONTEXT_PROMISES)
		return error_set(error, -EINVAL, "unknown flags %#x", flags);

	int r = fdpass_receive(channel, &traps, sizeof(traps), &notify, &count, 0);

	/* The promises are about this process, so the peer cannot make them. */
	if (r != sizeof(traps) || !count || (traps & CONTEXT_PROMISES))
		return error_set(error, r < 0 ? r : -EPROTO,
				 "process %d sent no seccomp descriptor", pid);
	r = b4ns_context_new(&made, policy, pid, traps | flags, error);
	if (r < 0)
		return r;
	r = attach_and_ack(made, take_fd(&notify), channel);
	if (r < 0) {
		b4ns_context_free(made);
		return error_set(error, r, "cannot serve process %d: %s", pid, strerror(-r));
	}
	*context = made;
	return 0;
}
