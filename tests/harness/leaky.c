/* SPDX-License-Identifier: MIT */
/* For LD_PRELOAD: plants a leak in a real worker, which makes epoll sets. */
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <unistd.h>

static void *volatile lost;

int epoll_create1(int flags)
{
	for (int i = 0; i < 8; i++)
		lost = malloc(1);
	return (int)syscall(SYS_epoll_create1, flags);
}
