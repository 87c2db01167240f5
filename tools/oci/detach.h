/* SPDX-License-Identifier: MIT */
#pragma once

#include <errno.h>
#include <sys/wait.h>
#include <unistd.h>

/* As fork, but the new process has its own session and is no child. The caller gets 1. */
static inline int fork_detached(void)
{
	int status = 0;
	pid_t child = fork();

	if (child < 0)
		return -errno;
	if (child > 0) {
		waitpid(child, &status, 0);
		return status ? -EAGAIN : 1;
	}
	setsid();
	child = fork();
	if (child)
		_exit(child < 0);
	return 0;
}
