/* SPDX-License-Identifier: MIT */
/* Standard descriptors, closing in bulk, and the limit. */
#include "descriptors.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "cleanup.h"

/* Reads and writes fail on this as on a closed number, and it needs no /dev. */
static int open_filler(void)
{
	return or_errno(open("/", O_PATH | O_CLOEXEC));
}

int descriptors_fill_standard(void)
{
	int fd;

	do
		fd = open_filler();
	while (fd >= 0 && fd <= STDERR_FILENO);
	return fd < 0 ? fd : or_errno(close(fd));
}

void descriptors_silence(int fd)
{
	cleanup_close int filler = open_filler();

	if (filler < 0 || dup2(filler, fd) < 0)
		close(fd);
}

/* The lowest in keep that is at least `first`, or UINT_MAX. */
static unsigned next_kept(const int *keep, size_t count, unsigned first)
{
	unsigned lowest = UINT_MAX;

	for (size_t i = 0; i < count; i++)
		if (keep[i] >= 0 && (unsigned)keep[i] >= first && (unsigned)keep[i] < lowest)
			lowest = keep[i];
	return lowest;
}

void descriptors_close_others(const int *keep, size_t count)
{
	for (unsigned first = STDERR_FILENO + 1;;) {
		unsigned kept = next_kept(keep, count, first);

		if (first < kept)
			syscall(SYS_close_range, first, kept - 1, 0);
		if (kept == UINT_MAX)
			return;
		first = kept + 1;
	}
}

void descriptors_raise_limit(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
		limit.rlim_cur = limit.rlim_max;
		setrlimit(RLIMIT_NOFILE, &limit);
	}
}
