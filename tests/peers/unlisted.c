/* SPDX-License-Identifier: MIT */
/* For LD_PRELOAD: as the program ends, says whether it may call execve. */
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

__attribute__((destructor)) static void try_execve(void)
{
	execl("/", "/", NULL); /* a directory, so EACCES if the call is made */
	printf("execve: %s\n", errno == ENOSYS ? "unlisted" : "allowed");
}
