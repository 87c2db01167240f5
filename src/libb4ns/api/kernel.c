/* SPDX-License-Identifier: MIT */
/*
 * The library's version, and the check of what it needs from the kernel. Each feature is tried,
 * because a version number does not show a backport, a build option or a sandbox.
 */
#include <fcntl.h>
#include <linux/seccomp.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/file.h"
#include "base/procfs.h"
#include "base/sock.h"

#define YAMA_NO_ATTACH '3'

const char *b4ns_version(void)
{
	return B4NS_VERSION;
}

static int try_notify(void)
{
	const uint32_t action = SECCOMP_RET_USER_NOTIF;

	return or_errno(syscall(SYS_seccomp, SECCOMP_GET_ACTION_AVAIL, 0, &action));
}

static int try_getfd(void)
{
	cleanup_close int self = or_errno(syscall(SYS_pidfd_open, getpid(), 0));
	if (self < 0)
		return self;

	cleanup_close int copy = or_errno(syscall(SYS_pidfd_getfd, self, self, 0));
	return copy < 0 ? copy : 0;
}

/* This came in Linux 5.14 with SECCOMP_ADDFD_FLAG_SEND, which we cannot try without a filter. */
static int try_netns_cookie(void)
{
	cleanup_close int sock = or_errno(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
	uint64_t cookie;
	socklen_t length = sizeof(cookie);

	if (sock < 0)
		return sock;
	return or_errno(getsockopt(sock, SOL_SOCKET, SO_NETNS_COOKIE, &cookie, &length));
}

static const struct {
	const char *name;
	int (*try)(void);
} features[] = {
	{ .name = "seccomp user notification", .try = try_notify },
	{ .name = "pidfd_getfd", .try = try_getfd },
	{ .name = "SO_NETNS_COOKIE", .try = try_netns_cookie },
};

/*
 * A notification has the thread's id in our pid namespace, so /proc must belong to that one.
 * NSpid has an id for each namespace from that of /proc down to ours, so there must be only one.
 * A kernel without pid namespaces has no such line.
 */
static int check_proc(struct b4ns_error *error)
{
	cleanup_close int file = or_errno(open("/proc/self/status", O_RDONLY | O_CLOEXEC));
	cleanup_free char *status = NULL;
	int r = file < 0 ? file : proc_read_all(file, &status);

	if (r < 0)
		return error_set(error, -ENOSYS, "cannot read /proc/self/status: %s%s",
				 strerror(-r),
				 r == -ENOENT ? " (mount a /proc for this pid namespace)" : "");

	const char *ids = proc_field(status, "\nNSpid:\t");
	if (ids && ids[strcspn(ids, "\t\n")] == '\t')
		return error_set(error, -ENOSYS,
				 "/proc belongs to another pid namespace (mount one for this "
				 "namespace, as bwrap and unshare can)");
	return 0;
}

/* try_getfd does not test Yama, because a process always has ptrace access to itself. */
static int check_yama(struct b4ns_error *error)
{
	char scope[2];
	int r = file_read_head(AT_FDCWD, "/proc/sys/kernel/yama/ptrace_scope", scope,
			       sizeof(scope));

	if (r > 0 && scope[0] == YAMA_NO_ATTACH)
		return error_set(error, -ENOSYS,
				 "Yama forbids access to a container's sockets (set the sysctl "
				 "kernel.yama.ptrace_scope to 2 or less, which takes a reboot)");
	return 0;
}

int b4ns_check_kernel(struct b4ns_error *error)
{
	for (size_t i = 0; i < ARRAY_SIZE(features); i++) {
		int r = features[i].try();

		if (r < 0)
			return error_set(
				error, -ENOSYS,
				"the kernel does not offer %s: %s (b4ns needs Linux 5.14 or "
				"later, and no sandbox that forbids it)",
				features[i].name, strerror(-r));
	}

	int r = check_proc(error);
	if (r < 0)
		return r;
	return check_yama(error);
}
