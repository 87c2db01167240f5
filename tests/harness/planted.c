/* SPDX-License-Identifier: MIT */
/*
 * planted BUG: a detached process has a real namespace helper commit the bug, and this one exits
 * with 0.
 */
#include <limits.h>
#include <string.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "nshelper/nshelper.h"

static volatile char bytes[8];
static volatile int largest = INT_MAX;
static void *volatile lost;
static char *volatile unmapped = (char *)1;

static int commit(const int *fds, void *bug, size_t length)
{
	(void)fds;
	if (!strcmp(bug, "overrun"))
		return *(bytes + length);
	if (!strcmp(bug, "wild"))
		return *unmapped;
	return strcmp(bug, "overflow") ? 0 : largest + (int)length;
}

int main(int argc, char **argv)
{
	struct nshelpers nshelpers = { 0 };
	const char *bug = argv[argc - 1];

	if (!strcmp(bug, "leak")) {
		for (int i = 0; i < 8; i++)
			lost = malloc(1);
		return 0;
	}
	if (fork() != 0)
		wait(NULL);
	else if (setsid() > 0 && daemon(0, 0) == 0)
		nshelpers_run(
			&nshelpers, -1, 0, getpid(),
			&(struct nshelper_job){ commit, .data = bug, .length = strlen(bug) + 1 });
	_exit(0);
}
