/* SPDX-License-Identifier: MIT */
/* A hand-over, with a real notify descriptor. How the bytes are split makes no difference. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "b4ns.h"
#include "base/fdpass.h"
#include "fuzz.h"
#include "switch/notify.h"

static int notify;

void prepare(void)
{
	struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);

	assert(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
	notify = (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
			      SECCOMP_FILTER_FLAG_NEW_LISTENER, &(struct sock_fprog){ 1, &allow });
	assert(notify >= 0);
}

static char *outcome(const char *input, size_t size, size_t piece)
{
	struct b4ns_error error = { "" };
	struct b4ns_handover *handover;
	int pair[2], r = 0;
	char *text;

	assert(socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0 && b4ns_handover_new(&handover) == 0);

	const int fds[] = { notify, STDERR_FILENO };

	for (size_t at = 0; at < size && r == 0; at += piece) {
		assert(fdpass_send(pair[0], input + at, MIN(piece, size - at), fds, at ? 0 : 2) >=
		       0);
		r = b4ns_handover_read(handover, pair[1], &error);
	}
	close(pair[0]);
	r = b4ns_handover_read(handover, pair[1], &error);
	close(pair[1]);

	cleanup_close int taken = b4ns_handover_take_fd(handover);

	if (r == 1)
		assert(*b4ns_handover_id(handover) && b4ns_handover_pid(handover) >= 0 &&
		       notify_check(taken) == 0);
	else
		assert((r == -EPROTO || r == -ENODATA) && *error.message && taken < 0);
	assert(asprintf(&text, "%s %s %d %x %s", error.message, b4ns_handover_id(handover) ?: "",
			b4ns_handover_pid(handover), b4ns_handover_traps(handover),
			b4ns_handover_metadata(handover)) > 0);
	b4ns_handover_free(handover);
	return text;
}

void fuzz(char *input, size_t size)
{
	cleanup_free char *whole = outcome(input, size, size);
	cleanup_free char *split = outcome(input, size, size / 8 + 1);

	assert(!strcmp(whole, split));
}
