/* SPDX-License-Identifier: MIT */
/*
 * A socket file has many names, and a link on the way to it can change at any
 * time. So the path is looked up once, as the caller, and both the runtime's
 * verdict and the connect are on the file that was found.
 */
#include "unix_filter.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/cleanup.h"
#include "decision/outbound.h"
#include "request/as_caller.h"

#define PATH_START offsetof(struct sockaddr_un, sun_path)

/* The kernel looks up no file for any other address. */
bool unix_filter_applies(const struct call *call)
{
	const struct raw_address *to = &call->address;

	return call->container->checks_unix_connects && call->domain == AF_UNIX &&
	       to->length > PATH_START && to->length <= sizeof(to->un) &&
	       to->un.sun_family == AF_UNIX && to->un.sun_path[0];
}

static int open_path_task(const int *fds, void *address, size_t length)
{
	char path[sizeof(struct sockaddr_un)] = ""; /* sun_path need not end in a NUL */

	(void)fds;
	memcpy(path, (char *)address + PATH_START, length - PATH_START);
	return or_errno(open(path, O_PATH | O_CLOEXEC));
}

enum {
	FD_SOCKET,
	FD_FILE,
	FD_PROC, /* ours: the caller's root may have none, or a false one */
};

static int connect_task(const int *fds, void *data, size_t length)
{
	struct sockaddr_un to = { .sun_family = AF_UNIX };

	(void)data;
	(void)length;
	snprintf(to.sun_path, sizeof(to.sun_path), "self/fd/%d", fds[FD_FILE]);
	if (fchdir(fds[FD_PROC]) < 0)
		return -errno;
	return or_errno(connect(fds[FD_SOCKET], (struct sockaddr *)&to, sizeof(to)));
}

int unix_filter_connect(const struct call *call)
{
	const struct outbound *outbound = call->container->outbound;
	cleanup_close int file = as_caller_run_on_address(
		call, (struct nshelper_job){ .task = open_path_task, .returns_fd = true });

	if (file < 0)
		return file;

	int r = outbound->check_unix(outbound->unix_data, file);
	if (r < 0)
		return r;

	cleanup_close int proc = open("/proc", O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (proc < 0)
		return -errno;

	const int fds[] = { [FD_SOCKET] = call->sock, [FD_FILE] = file, [FD_PROC] = proc };
	return as_caller_run(call, (struct nshelper_job){ .task = connect_task,
							  .fds = fds,
							  .fd_count = ARRAY_SIZE(fds),
							  .may_block = true });
}
