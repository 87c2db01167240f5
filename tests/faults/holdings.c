/* SPDX-License-Identifier: MIT */
#include "holdings.h"

#include <dirent.h>
#include <err.h>
#include <malloc.h>
#include <sys/wait.h>

#include "inject.h"

/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
size_t __sanitizer_get_current_allocated_bytes(void) __attribute__((weak));

/* mallinfo2 counts the thread's cache as in use, so the tests turn that off. */
struct holdings holdings_now(void)
{
	const struct mallinfo2 heap = mallinfo2();
	struct holdings now = { (long)(__sanitizer_get_current_allocated_bytes
					       ? __sanitizer_get_current_allocated_bytes()
					       : heap.uordblks + heap.hblkhd),
				mapped_bytes };
	DIR *descriptors = opendir("/proc/self/fd");
	siginfo_t child;

	if (!descriptors)
		err(1, "/proc/self/fd");
	while (readdir(descriptors))
		now.descriptors++;
	closedir(descriptors);
	now.processes = waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT | __WCLONE) == 0;
	return now;
}

const char *holdings_leak(const struct holdings *before, const struct holdings *after)
{
	return after->descriptors != before->descriptors ? "leaked a descriptor"
	       : after->mappings != before->mappings	 ? "leaked a mapping"
	       : after->processes != before->processes	 ? "leaked a process"
	       : after->memory != before->memory	 ? "leaked memory"
							 : NULL;
}
