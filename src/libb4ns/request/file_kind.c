/* SPDX-License-Identifier: MIT */
/* A descriptor's fdinfo names its mount, and mountinfo names the mount's file system. */
#include "file_kind.h"

#include <fcntl.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "switch/switch.h"

#define LONGEST_MOUNTINFO (1024 * 1024)

static int read_mount_id(const struct call *call, int number, uint64_t *mount)
{
	cleanup_close int file = proc_open((pid_t)call->request.pid, O_RDONLY, "fdinfo/%d", number);
	struct fdinfo info;

	if (file < 0)
		return file;

	int r = fdinfo_read(file, &info);
	if (r < 0)
		return r;
	*mount = info.mount;
	return 0;
}

int file_is_socket(const struct call *call, int number)
{
	uint64_t mount;
	int r = read_mount_id(call, number, &mount);

	return r < 0 ? r : mount == call->container->sw->socket_info.mount;
}

/* A line begins with the mount's id, and has the type after " - ". Spaces in paths are escaped. */
static bool is_fuse(char *mountinfo, uint64_t mount)
{
	for (const char *line; (line = strsep(&mountinfo, "\n"));)
		if (*line && strtoull(line, NULL, 10) == mount)
			return strstr(line, " - fuse") != NULL;
	return false; /* the mounts of pipes and anonymous inodes are not listed */
}

bool file_close_may_block(const struct call *call, int number)
{
	cleanup_free char *mountinfo = NULL;
	uint64_t mount;

	if (read_mount_id(call, number, &mount) < 0)
		return true;
	if (mount == call->container->sw->socket_info.mount)
		return false;

	const struct proc_path path = proc_path((pid_t)call->request.pid, "mountinfo");
	if (file_read_at(AT_FDCWD, path.text, 0, LONGEST_MOUNTINFO, &mountinfo) < 0)
		return true;
	return is_fuse(mountinfo, mount);
}
