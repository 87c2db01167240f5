/* SPDX-License-Identifier: MIT */
/* The files in the runtime directory steer connections, so nobody else may write to it. */
#include "runtime_dir.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "log.h"

/* -EPERM if the directory is another user's, or writable by one. */
static int open_private(int parent, const char *name)
{
	struct stat st;

	if (mkdirat(parent, name, 0700) < 0 && errno != EEXIST)
		return -errno;

	cleanup_close int directory =
		openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

	if (directory < 0 || fstat(directory, &st) < 0)
		return -errno;
	if (st.st_uid != geteuid() || (st.st_mode & (S_IWGRP | S_IWOTH)))
		return -EPERM;
	return take_fd(&directory);
}

static int open_below(const char *path, const char *subdirectory)
{
	cleanup_close int base = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);

	if (base < 0)
		return -errno;

	cleanup_close int ours = open_private(base, "b4ns");

	if (ours < 0 || !subdirectory)
		return take_fd(&ours);
	return open_private(ours, subdirectory);
}

int runtime_dir_open(const char *subdirectory, struct b4ns_error *error)
{
	const char *path = getenv("XDG_RUNTIME_DIR");

	if (!path || path[0] != '/')
		return error_set(error, -EINVAL,
				 "no runtime directory: set XDG_RUNTIME_DIR to an absolute "
				 "path");

	int r = open_below(path, subdirectory);

	if (r < 0)
		return error_set(error, r,
				 "cannot use %s/b4ns/%s: %m (check XDG_RUNTIME_DIR; this must "
				 "be a directory that only you can write to)",
				 path, subdirectory ?: "");
	return r;
}
