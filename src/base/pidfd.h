/* SPDX-License-Identifier: MIT */
/* Processes by pidfd, which need not be our children. */
#pragma once

#include <sys/syscall.h>

#include "events.h"

static inline int process_open(pid_t pid)
{
	return or_errno(syscall(SYS_pidfd_open, pid, 0));
}

static inline void process_signal(int process, int number)
{
	syscall(SYS_pidfd_send_signal, process, number, NULL, 0);
}

/* Whether it has exited in time. Its descriptors are closed by then. */
static inline bool process_await_exit(int process, int timeout_ms)
{
	struct pollfd exited = for_reading(process);

	return TEMP_FAILURE_RETRY(poll(&exited, 1, timeout_ms)) > 0;
}
