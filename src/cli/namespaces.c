/* SPDX-License-Identifier: MIT */
/* unshare and setns, with messages that say why the kernel refused. */
#include "namespaces.h"

#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/file.h"
#include "base/join.h"
#include "log.h"

#define OWN_NETWORK "/proc/self/net/dev"

static int write_file(const char *path, const char *text)
{
	cleanup_close int fd = open(path, O_WRONLY | O_CLOEXEC);

	return fd < 0 || write(fd, text, strlen(text)) < 0 ? -errno : 0;
}

static int map_to_itself(const char *path, unsigned id)
{
	char line[32];

	snprintf(line, sizeof(line), "%u %u 1", id, id);
	return write_file(path, line);
}

bool namespaces_need_profile(void)
{
	const char *sysctl = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns";
	char value[2];

	return file_read_head(AT_FDCWD, sysctl, value, sizeof(value)) > 0 && value[0] == '1';
}

static const char *explain_refusal(int code)
{
	switch (code) {
	case -ENOSPC:
		return "they are turned off or used up (raise the sysctls user.max_user_namespaces "
		       "and user.max_net_namespaces)";
	case -EPERM:
	case -EACCES:
		if (namespaces_need_profile())
			return "AppArmor restricts them, so the installed b4ns-run needs its "
			       "profile "
			       "(as root, run: ln -sf " B4NS_APPARMOR_DIR
			       "/b4ns-run /etc/apparmor.d/ "
			       "&& apparmor_parser -r /etc/apparmor.d/b4ns-run)";
		return "not permitted (see the sysctl kernel.unprivileged_userns_clone; a chroot, "
		       "a "
		       "security module or a container's seccomp profile can forbid them too)";
	case -EINVAL:
		return "this kernel lacks CONFIG_USER_NS or CONFIG_NET_NS";
	default:
		return strerror(-code);
	}
}

static int unshare_and_map(void)
{
	uid_t uid = geteuid();
	gid_t gid = getegid();

	if (unshare(CLONE_NEWUSER | CLONE_NEWNET) < 0)
		return -errno;

	/* The kernel takes an unprivileged gid_map only once groups can no longer be dropped. */
	int r = write_file("/proc/self/setgroups", "deny");

	if (r < 0)
		return r;
	r = map_to_itself("/proc/self/gid_map", gid);
	if (r < 0)
		return r;
	return map_to_itself("/proc/self/uid_map", uid);
}

int namespaces_create(struct b4ns_error *error)
{
	int r = unshare_and_map();

	if (r < 0)
		return error_set(error, r, "cannot create user and network namespaces: %s",
				 explain_refusal(r));
	return 0;
}

int namespaces_set_sysctl(const char *name, const char *value)
{
	char path[128];

	snprintf(path, sizeof(path), "/proc/sys/net/%s", name);
	return write_file(path, value);
}

/* Each network namespace has its own net/dev, and an open one keeps its inode number. */
static int check_identity(int identity, int directory, const char *path)
{
	struct stat wanted, found;

	if (fstat(identity, &wanted) < 0 || fstatat(directory, path, &found, 0) < 0)
		return -errno;
	return wanted.st_ino == found.st_ino ? 0 : -ESTALE;
}

int namespaces_join_network(int process, int identity, struct b4ns_error *error)
{
	cleanup_close int network = or_errno(openat(process, "ns/net", O_RDONLY | O_CLOEXEC));

	if (network == -EACCES || network == -EPERM)
		return -EAGAIN;
	if (network < 0)
		return error_set(error, network, "cannot open its network namespace: %m");

	int r = check_identity(identity, process, "net/dev");
	if (r < 0)
		return error_set(error, r, "its first process has left its network");
	if (check_identity(identity, AT_FDCWD, OWN_NETWORK) == 0)
		return error_set(error, -EINVAL, "it has no network namespace of its own");

	r = join_network(network);
	if (r < 0)
		return error_set(error, r, "cannot enter its network namespace: %m");
	/* The process may have been elsewhere just when we opened the namespace. */
	if (check_identity(identity, AT_FDCWD, OWN_NETWORK) < 0)
		return error_set(error, -ESTALE, "its first process has changed networks");
	return 0;
}
