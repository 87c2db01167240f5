/* SPDX-License-Identifier: MIT */
#include "runtime_dir.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "log.h"

/* What is filed here steers connections, so nobody else may be able to write it. */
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

int runtime_dir_open(const char *subdirectory, struct b4ns_error *error)
{
	const char *path = getenv("XDG_RUNTIME_DIR");

	if (!path || path[0] != '/')
		return describe_failure(error, -EINVAL,
					"no runtime directory: set XDG_RUNTIME_DIR to an absolute "
					"path");

	cleanup_close int base = or_errno(open(path, O_PATH | O_DIRECTORY | O_CLOEXEC));
	cleanup_close int ours = base < 0 ? base : open_private(base, "b4ns");
	int r = ours < 0 ? ours : subdirectory ? open_private(ours, subdirectory) : take_fd(&ours);

	if (r < 0)
		return describe_failure(
			error, r,
			"cannot use %s/b4ns/%s: %m (check XDG_RUNTIME_DIR; this must "
			"be a directory that only you can write to)",
			path, subdirectory ?: "");
	return r;
}
