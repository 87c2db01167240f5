/* SPDX-License-Identifier: MIT */
/* Whether two paths or descriptors lead to one file. False if either cannot be examined. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

static inline bool same_file(const char *a, const char *b)
{
	struct stat first, second;

	return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
	       first.st_ino == second.st_ino;
}

/* For files that stand for namespaces, whose inode is the same in every mount of /proc. */
static inline bool same_inode(int a, int b)
{
	struct stat first, second;

	return fstat(a, &first) == 0 && fstat(b, &second) == 0 && first.st_ino == second.st_ino;
}
