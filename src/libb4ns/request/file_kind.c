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

/*
 * A line begins with the mount's id, and has the type after " - ". Spaces in paths are escaped.
 * Mounts that are detached, or outside the caller's root, are not listed.
 */
static bool is_listed_and_not_fuse(char *mountinfo, uint64_t mount)
{
	for (const char *line; (line = strsep(&mountinfo, "\n"));)
		if (*line && strtoull(line, NULL, 10) == mount)
			return strstr(line, " - fuse") == NULL;
	return false;
}

static bool is_mount_of_pipes(uint64_t mount)
{
	struct fdinfo info;
	int ends[2];

	if (pipe2(ends, O_CLOEXEC) < 0)
		return false;

	int r = fdinfo_of_own(ends[0], &info);
	close(ends[0]);
	close(ends[1]);
	return r == 0 && info.mount == mount;
}

bool file_close_may_block(const struct call *call, int number)
{
	const struct b4ns_switch *sw = call->container->sw;
	cleanup_free char *mountinfo = NULL;
	uint64_t mount;

	if (read_mount_id(call, number, &mount) < 0)
		return true;
	if (mount == sw->socket_info.mount || mount == sw->epoll_info.mount ||
	    is_mount_of_pipes(mount))
		return false;

	const struct proc_path path = proc_path((pid_t)call->request.pid, "mountinfo");
	if (file_read_at(AT_FDCWD, path.text, 0, LONGEST_MOUNTINFO, &mountinfo) < 0)
		return true;
	return !is_listed_and_not_fuse(mountinfo, mount);
}
