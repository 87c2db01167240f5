/* SPDX-License-Identifier: MIT */
/*
 * Starting a container without an OCI runtime: the filter's descriptor and traps,
 * then a byte back.
 */
#include <string.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/fdpass.h"

int b4ns_filter_send(int channel, unsigned traps, struct b4ns_error *error)
{
	cleanup_close int notify = b4ns_filter_install(&traps, error);
	char served;

	if (notify < 0)
		return notify;

	int r = fdpass_send(channel, &traps, sizeof(traps), &notify, 1);
	if (r >= 0)
		r = or_errno(TEMP_FAILURE_RETRY(read(channel, &served, 1)));
	r = r == 0 || r == -ECONNRESET ? -EPIPE : r;
	return r < 0 ? error_set(error, r, "the seccomp filter will not be served: %s",
				 strerror(-r))
		     : 0;
}

int b4ns_context_receive(struct b4ns_context **context, struct b4ns_policy *policy, int channel,
			 pid_t pid, unsigned flags, struct b4ns_error *error)
{
	struct b4ns_context *made;
	cleanup_close int notify = -1;
	size_t count = 1;
	unsigned traps;

	if (flags & ~B4NS_SINGLE_THREADED)
		return error_set(error, -EINVAL, "unknown flags %#x", flags);

	int r = fdpass_receive(channel, &traps, sizeof(traps), &notify, &count, 0);
	if (r != sizeof(traps) || !count || (traps & B4NS_SINGLE_THREADED))
		return error_set(error, r < 0 ? r : -EPROTO,
				 "process %d sent no seccomp descriptor", pid);
	r = b4ns_context_new(&made, policy, pid, traps | flags, error);
	if (r < 0)
		return r;
	r = b4ns_context_attach(made, take_fd(&notify));
	if (r == 0)
		r = fdpass_send(channel, "", 1, NULL, 0);
	if (r < 0) {
		b4ns_context_free(made);
		return error_set(error, r, "cannot serve process %d: %s", pid, strerror(-r));
	}
	*context = made;
	return 0;
}
