/* SPDX-License-Identifier: MIT */
/* Opens the files of --events, --learn and --log-file. */
#include "output.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/unix_path.h"

int output_error(const struct output_path *output, int code, struct b4ns_error *error)
{
	const char *cause = strerror(-code);

	if (code == -ELOOP)
		cause = "a symbolic link is in the way: give the path that it leads to";
	else if (code == -ENXIO)
		cause = "nothing reads it";
	return error_set(error, code, "--%s: cannot write %.200s: %s", output->flag, output->path,
			 cause);
}

/* The descriptor that the path names, or -1. */
static int named_descriptor(const struct output_path *output)
{
	static const char *const directories[] = { "/dev/fd/", "/proc/self/fd/" };
	const char *path = output->path;

	if (output->is_strict)
		return -1;
	if (strcmp(path, "/dev/stdout") == 0)
		return STDOUT_FILENO;
	if (strcmp(path, "/dev/stderr") == 0)
		return STDERR_FILENO;
	for (size_t i = 0; i < ARRAY_SIZE(directories); i++) {
		const size_t length = strlen(directories[i]);
		char *end;

		if (strncmp(path, directories[i], length) != 0)
			continue;

		long fd = strtol(path + length, &end, 10);

		if (end != path + length && !*end && fd >= 0 && fd <= INT16_MAX)
			return (int)fd;
	}
	return -1;
}

/* Opening it again would fail for a socket, and would give a file a second offset. */
static int duplicate(int fd)
{
	int flags = fcntl(fd, F_GETFL);

	/* One that is close-on-exec is our own, and was not given to us. */
	if (flags < 0 || (flags & O_ACCMODE) == O_RDONLY || fcntl(fd, F_GETFD) != 0)
		return -EBADF;
	return or_errno(fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
}

int output_open_directory(const struct output_path *output, const char **name,
			  struct b4ns_error *error)
{
	const char *slash = strrchr(output->path, '/');

	*name = slash ? slash + 1 : output->path;

	cleanup_free char *path = slash ? strndup(output->path, *name - output->path) : strdup(".");
	cleanup_close int directory =
		path ? path_open(path, output->is_strict ? RESOLVE_NO_SYMLINKS : 0) : -ENOMEM;
	struct stat st;

	if (directory < 0)
		return output_error(output, directory, error);
	if (fstatat(directory, *name, &st, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) < 0)
		return errno == ENOENT ? take_fd(&directory) : output_error(output, -errno, error);
	if (S_ISLNK(st.st_mode) || S_ISDIR(st.st_mode))
		return output_error(output, S_ISDIR(st.st_mode) ? -EISDIR : -ELOOP, error);
	return take_fd(&directory);
}

int output_open(const struct output_path *output, struct b4ns_error *error)
{
	const int flags =
		O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
	int fd = named_descriptor(output);

	if (fd >= 0) {
		fd = duplicate(fd);
	} else {
		const char *name;
		cleanup_close int directory = output_open_directory(output, &name, error);

		if (directory < 0)
			return directory;
		fd = or_errno(openat(directory, name, flags, 0600));
	}
	return fd < 0 ? output_error(output, fd, error) : fd;
}

bool output_is_stream(const struct output_path *output)
{
	struct stat st;

	return named_descriptor(output) >= 0 ||
	       (lstat(output->path, &st) == 0 && !S_ISREG(st.st_mode));
}
