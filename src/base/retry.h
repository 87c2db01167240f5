/* SPDX-License-Identifier: MIT */
/*
 * For a system call that allocates nothing, and whose failure cannot be reported: a seccomp
 * reply, restoring a file flag, reading a socket's cookie. A security module or a cgroup's BPF
 * program can still fail it with ENOMEM, which would lose the trapped call or give a wrong
 * answer. So it is retried, for about a second.
 */
#pragma once

#include <errno.h>
#include <stdbool.h>

/* Whether a call that failed with `error` should be made again. Counts, and sleeps on ENOMEM. */
bool should_retry(int error, unsigned *attempts);

/* The result of the libc call, or a negative errno. EINTR is retried too. */
#define retry_on_enomem(call)                                                                      \
	({                                                                                         \
		unsigned attempts_ = 0;                                                            \
		int result_;                                                                       \
		do {                                                                               \
			result_ = (call);                                                          \
			result_ = result_ < 0 ? -errno : result_;                                  \
		} while (result_ < 0 && should_retry(-result_, &attempts_));                       \
		result_;                                                                           \
	})
