/* SPDX-License-Identifier: MIT */
/*
 * bind and connect follow symbolic links, and have no variant that takes a descriptor. So the
 * file or its directory is opened with openat2 first, and then named through /proc/self/fd.
 */
#include "unix_path.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>

#include "cleanup.h"
#include "procfs.h"

int path_open(const char *path, uint64_t resolve)
{
	const struct open_how how = { .flags = O_PATH | O_CLOEXEC, .resolve = resolve };

	return or_errno(syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof(how)));
}

bool path_leads_straight(const char *given, const char *resolved)
{
	cleanup_close int first = path_open(given, RESOLVE_NO_SYMLINKS);
	cleanup_close int second = path_open(resolved, RESOLVE_NO_SYMLINKS);
	struct stat a, b;

	return fstat(first, &a) == 0 && fstat(second, &b) == 0 && a.st_dev == b.st_dev &&
	       a.st_ino == b.st_ino;
}

static int connect_file(int sock, int file)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };

	snprintf(address.sun_path, sizeof(address.sun_path), "%s", proc_fd_path(file).text);
	return or_errno(connect(sock, (struct sockaddr *)&address, sizeof(address)));
}

int path_connect(int sock, const char *path)
{
	cleanup_close int file = path_open(path, RESOLVE_NO_SYMLINKS);

	return file < 0 ? file : connect_file(sock, file);
}

static const char *base_name(const char *path)
{
	return strrchr(path, '/') + 1;
}

/* Returns the path's directory. *address names the path through that descriptor. */
static int open_directory(const char *path, struct sockaddr_un *address)
{
	const char *name = base_name(path);
	char parent[sizeof(*address)];

	snprintf(parent, sizeof(parent), "%.*s", (int)(name - path), path);

	cleanup_close int directory = path_open(parent, RESOLVE_NO_SYMLINKS);

	if (directory < 0)
		return directory;
	*address = (struct sockaddr_un){ .sun_family = AF_UNIX };

	size_t length = snprintf(address->sun_path, sizeof(address->sun_path), "%s/%s",
				 proc_fd_path(directory).text, name);

	return length < sizeof(address->sun_path) ? take_fd(&directory) : -ENAMETOOLONG;
}

/* Removes a socket file that nothing is bound to, or that has the inode number `ours`. */
static int remove_stale(int directory, const char *name, ino_t ours)
{
	cleanup_close int file = or_errno(openat(directory, name, O_PATH | O_NOFOLLOW | O_CLOEXEC));
	struct stat st;

	if (file == -ENOENT)
		return or_errno(faccessat(directory, ".", W_OK | X_OK, AT_EACCESS));
	if (file < 0)
		return file;

	/*
	 * A datagram socket's connect gets ECONNREFUSED from a stale file, and EPROTOTYPE from a
	 * stream socket, whose server does not notice it.
	 */
	cleanup_close int probe = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	if (probe < 0 || fstat(file, &st) < 0)
		return -errno;
	if (!S_ISSOCK(st.st_mode))
		return -EADDRINUSE;
	if (st.st_ino != ours && connect_file(probe, file) != -ECONNREFUSED)
		return -EADDRINUSE;
	return or_errno(unlinkat(directory, name, 0));
}

int path_bind(int sock, const char *path, int *made)
{
	struct sockaddr_un address;
	cleanup_close int directory = open_directory(path, &address);

	if (directory < 0)
		return directory;

	int r = remove_stale(directory, base_name(path), 0);

	if (r < 0)
		return r;
	if (bind(sock, (struct sockaddr *)&address, sizeof(address)) < 0)
		return -errno;
	close_fd(made);
	*made = openat(directory, base_name(path), O_PATH | O_NOFOLLOW | O_CLOEXEC);
	return 0;
}

ino_t path_inode(int made)
{
	struct stat st;

	return fstat(made, &st) < 0 ? 0 : st.st_ino;
}

void path_recall(const char *path, ino_t inode, int *made)
{
	cleanup_close int file = path_open(path, RESOLVE_NO_SYMLINKS);

	if (*made < 0 && inode && path_inode(file) == inode)
		*made = take_fd(&file);
}

int path_clear(const char *path, int made)
{
	struct sockaddr_un address;
	cleanup_close int directory = open_directory(path, &address);

	if (directory < 0)
		return directory;
	return remove_stale(directory, base_name(path), path_inode(made));
}
