/* SPDX-License-Identifier: MIT */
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

static int open_without_links(const char *path)
{
	const struct open_how how = { O_PATH | O_CLOEXEC, .resolve = RESOLVE_NO_SYMLINKS };

	return or_errno(syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof(how)));
}

bool path_leads_straight(const char *given, const char *resolved)
{
	cleanup_close int first = open_without_links(given);
	cleanup_close int second = open_without_links(resolved);
	struct stat a, b;

	return fstat(first, &a) == 0 && fstat(second, &b) == 0 && a.st_dev == b.st_dev &&
	       a.st_ino == b.st_ino;
}

/* Returns the directory. *name is the rest of the path, from its last slash on. */
static int open_directory(const char *path, const char **name)
{
	char directory[sizeof(struct sockaddr_un)];

	*name = strrchr(path, '/');
	snprintf(directory, sizeof(directory), "%.*s/", (int)(*name - path), path);
	return open_without_links(directory);
}

static int through(int fd, const char *rest, struct sockaddr_un *address)
{
	address->sun_family = AF_UNIX;
	return snprintf(address->sun_path, sizeof(address->sun_path), "/proc/self/fd/%d%s", fd,
			rest) < (int)sizeof(address->sun_path)
		       ? 0
		       : -ENAMETOOLONG;
}

static int connect_file(int sock, int file)
{
	struct sockaddr_un address = { 0 };

	through(file, "", &address);
	return or_errno(connect(sock, (struct sockaddr *)&address, sizeof(address)));
}

int path_connect(int sock, const char *path)
{
	cleanup_close int file = open_without_links(path);

	return file < 0 ? file : connect_file(sock, file);
}

static int clear(int directory, const char *name, int made)
{
	cleanup_close int file = or_errno(openat(directory, name, O_PATH | O_NOFOLLOW | O_CLOEXEC));
	struct stat st, ours = { 0 };

	fstat(made, &ours);
	if (file < 0)
		return file == -ENOENT
			       ? or_errno(faccessat(directory, ".", W_OK | X_OK, AT_EACCESS))
			       : file;

	/*
	 * A datagram socket tells a dead file from a stream's (EPROTOTYPE), and disturbs
	 * no server.
	 */
	cleanup_close int probe = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	if (probe < 0 || fstat(file, &st) < 0)
		return -errno;
	if (!S_ISSOCK(st.st_mode) ||
	    (st.st_ino != ours.st_ino && connect_file(probe, file) != -ECONNREFUSED))
		return -EADDRINUSE;
	return or_errno(unlinkat(directory, name, 0));
}

/* With sock -1, only clears. */
static int take(int sock, const char *path, int *made)
{
	struct sockaddr_un address = { 0 };
	const char *name;
	cleanup_close int directory = open_directory(path, &name);
	int r = directory < 0 ? directory : through(directory, name, &address);

	if (r == 0)
		r = clear(directory, name + 1, sock < 0 ? *made : -1);
	if (r < 0 || sock < 0)
		return r;
	if (bind(sock, (struct sockaddr *)&address, sizeof(address)) < 0)
		return -errno;
	close_fd(made);
	*made = openat(directory, name + 1, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	return 0;
}

int path_bind(int sock, const char *path, int *made)
{
	return take(sock, path, made);
}

ino_t path_inode(int made)
{
	struct stat st;

	return fstat(made, &st) < 0 ? 0 : st.st_ino;
}

void path_recall(const char *path, ino_t inode, int *made)
{
	cleanup_close int file = open_without_links(path);

	if (*made < 0 && inode && path_inode(file) == inode)
		*made = take_fd(&file);
}

int path_clear(const char *path, int made)
{
	return take(-1, path, &made);
}
