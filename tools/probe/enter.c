/* SPDX-License-Identifier: MIT */
#include "enter.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/join.h"
#include "cli/log.h"

#define OWN_NETWORK "/proc/self/net/dev"

/* Each network namespace has its own net/dev, and an open one keeps its inode number. */
static int check_identity(int identity, int directory, const char *path)
{
	struct stat wanted, found;

	if (fstat(identity, &wanted) < 0 || fstatat(directory, path, &found, 0) < 0)
		return -errno;
	return wanted.st_ino == found.st_ino ? 0 : -ESTALE;
}

int enter_network(int process, int identity, struct b4ns_error *error)
{
	cleanup_close int network = or_errno(openat(process, "ns/net", O_RDONLY | O_CLOEXEC));

	if (network == -EACCES || network == -EPERM)
		return -EAGAIN;
	if (network < 0)
		return describe_failure(error, network, "cannot open its network namespace: %m");

	int r = check_identity(identity, process, "net/dev");
	if (r < 0)
		return describe_failure(error, r, "its first process has left its network");
	if (check_identity(identity, AT_FDCWD, OWN_NETWORK) == 0)
		return describe_failure(error, -EINVAL, "it has no network namespace of its own");

	r = join_network(network);
	if (r < 0)
		return describe_failure(error, r, "cannot enter its network namespace: %m");
	/* The process may have been elsewhere just when we opened the namespace. */
	if (check_identity(identity, AT_FDCWD, OWN_NETWORK) < 0)
		return describe_failure(error, -ESTALE, "its first process has changed networks");
	return 0;
}
