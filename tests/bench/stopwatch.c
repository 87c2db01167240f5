/* SPDX-License-Identifier: MIT */
/* Prints the milliseconds that a command takes; Python's own fork would be most of the figure. */
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bench.h"

int main(int argc, char **argv)
{
	double start = now();
	int status;
	pid_t pid;

	if (argc < 2)
		errx(2, "usage: bench-stopwatch COMMAND...");
	errno = posix_spawnp(&pid, argv[1], NULL, NULL, argv + 1, environ);
	if (errno)
		err(1, "cannot run %s", argv[1]);
	must(waitpid(pid, &status, 0));
	if (status != 0)
		errx(1, "%s failed with wait status %#x", argv[1], status);
	printf("%g\n", (now() - start) * 1e3);
	return 0;
}
