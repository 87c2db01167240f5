/* SPDX-License-Identifier: MIT */
/* The double fork. The runtime that b4ns-oci becomes must find no child that it did not make. */
#pragma once

#include <errno.h>
#include <unistd.h>

#include "base/child.h"

/* Returns 0 in a new process, which is in a new session and is not our child. We get 1. */
static inline int fork_detached(void)
{
	pid_t child = fork();

	if (child < 0)
		return -errno;
	if (child > 0)
		return child_wait(child) > 0 ? -EAGAIN : 1;
	setsid();
	child = fork();
	if (child)
		_exit(child < 0);
	return 0;
}
