/* SPDX-License-Identifier: MIT */
/*
 * For a call that needs no memory of its own, and whose failure nobody could be
 * told of: a reply, putting a flag back, asking a socket for its identity. A
 * security module or a cgroup's BPF program can still fail it with ENOMEM, and
 * to go on would lose the call or act on a wrong answer. So it is made again.
 */
#pragma once

#include <errno.h>
#include <stdbool.h>

/* Whether errno is EINTR or ENOMEM. For the second it sleeps first. */
bool insist_again(void);

/* The result of the libc call, or a negative errno. */
#define insist(call)                                                                               \
	({                                                                                         \
		int insisted_;                                                                     \
		while ((insisted_ = (call)) < 0 && insist_again())                                 \
			;                                                                          \
		insisted_ < 0 ? -errno : insisted_;                                                \
	})
