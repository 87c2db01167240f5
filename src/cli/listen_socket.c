/* SPDX-License-Identifier: MIT */
/* Choosing the path, socket activation, and replacing a socket that a crash left behind. */
#include "listen_socket.h"

#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>

#include "base/cleanup.h"
#include "log.h"
#include "runtime_dir.h"

#define SD_LISTEN_FDS_START 3

/* See sd_listen_fds(3). The variables are meant for one process, whose children may see them. */
static bool is_activated(void)
{
	return strtol(getenv("LISTEN_PID") ?: "", NULL, 10) == getpid();
}

/* Only a socket with a file has permissions, and can be named in a profile. */
static bool listens_at_path(int sock, struct sockaddr_un *address)
{
	int listens = 0;
	socklen_t size = sizeof(listens);
	socklen_t room = sizeof(*address) - 1; /* keeps the final NUL */

	if (getsockopt(sock, SOL_SOCKET, SO_ACCEPTCONN, &listens, &size) < 0 || !listens)
		return false;
	if (getsockname(sock, (struct sockaddr *)address, &room) < 0)
		return false;
	return address->sun_family == AF_UNIX && address->sun_path[0] == '/';
}

static int inherit(struct listen_socket *listener, const char *path)
{
	struct sockaddr_un *address = &listener->address;
	const int sock = SD_LISTEN_FDS_START;

	if (strcmp(getenv("LISTEN_FDS") ?: "", "1") != 0 || !listens_at_path(sock, address))
		return log_failure(-EINVAL,
				   "socket activation must pass one listening Unix socket: "
				   "use one ListenStream=/PATH, with Accept=no");
	if (path && strcmp(path, address->sun_path) != 0)
		return log_failure(-EINVAL, "socket activation passed %s: leave out --socket",
				   address->sun_path);
	unsetenv("LISTEN_PID");
	fcntl(sock, F_SETFD, FD_CLOEXEC);
	fcntl(sock, F_SETFL, O_NONBLOCK);
	listener->sock = sock;
	listener->inherited = true;
	return 0;
}

int listen_socket_locate(struct listen_socket *listener, const char *path, const char *default_name)
{
	cleanup_free char *cwd = NULL;
	const char *directory = "";

	*listener = (struct listen_socket){ .address.sun_family = AF_UNIX, .sock = -1 };
	if (is_activated())
		return inherit(listener, path);
	if (!path) {
		listener->in_runtime_dir = strchr(default_name, '/') != NULL;
		path = default_name;
		directory = getenv("XDG_RUNTIME_DIR");
		if (!directory || directory[0] != '/')
			return log_failure(-EINVAL,
					   "no place for the socket: give --socket=PATH, or "
					   "set XDG_RUNTIME_DIR to an absolute path");
	} else if (path[0] != '/') {
		cwd = getcwd(NULL, 0);
		if (!cwd)
			return log_failure(-errno, "cannot make %s an absolute path: %m", path);
		directory = cwd;
	}

	const size_t room = sizeof(listener->address.sun_path);
	size_t length = snprintf(listener->address.sun_path, room, "%s%s%s", directory,
				 *directory ? "/" : "", path);

	if (length >= room)
		return log_failure(
			-ENAMETOOLONG,
			"the socket's absolute path has %zu bytes, and the kernel allows "
			"%zu: give a shorter --socket",
			length, room - 1);
	return 0;
}

static int bind_path(const struct listen_socket *listener)
{
	return or_errno(bind(listener->sock, (const struct sockaddr *)&listener->address,
			     sizeof(listener->address)));
}

/*
 * A datagram connect gets ECONNREFUSED only if nothing is bound to the file. A stream
 * socket there gives EPROTOTYPE, even before it listens, and is not disturbed.
 */
static bool is_stale(const struct sockaddr_un *address)
{
	cleanup_close int probe = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	return connect(probe, (const struct sockaddr *)address, sizeof(*address)) < 0 &&
	       errno == ECONNREFUSED;
}

/* Unless `replacement` is NULL, binds it to the path while the directory is still locked. */
static int remove_stale(const struct sockaddr_un *address, const struct listen_socket *replacement)
{
	struct sockaddr_un copy = *address;
	cleanup_close int lock = open(dirname(copy.sun_path), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	struct stat file;

	/* Of two processes that find it stale, the second must not remove the first's. */
	if (lock < 0 || flock(lock, LOCK_EX) < 0 || lstat(address->sun_path, &file) < 0)
		return -errno;
	if (!S_ISSOCK(file.st_mode))
		return -ENOTSOCK;
	if (!is_stale(address))
		return -EADDRINUSE;
	if (unlink(address->sun_path) < 0)
		return -errno;
	return replacement ? bind_path(replacement) : 0;
}

void listen_socket_remove_stale(const char *path)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };

	if (memccpy(address.sun_path, path, '\0', sizeof(address.sun_path)))
		remove_stale(&address, NULL);
}

int listen_socket_bind(struct listen_socket *listener)
{
	if (listener->sock < 0)
		listener->sock = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	/* bind gives the file this mode, less the umask. */
	if (listener->sock < 0 || fchmod(listener->sock, 0700) < 0)
		return -errno;

	int r = bind_path(listener);

	if (r == -EADDRINUSE)
		r = remove_stale(&listener->address, listener);
	if (r < 0)
		return r;
	if (lstat(listener->address.sun_path, &listener->file) < 0)
		return -errno;
	return or_errno(listen(listener->sock, SOMAXCONN));
}

int listen_socket_open(struct listen_socket *listener)
{
	const char *path = listener->address.sun_path;

	if (listener->inherited)
		return 0;
	if (listener->in_runtime_dir) {
		struct b4ns_error error;
		cleanup_close int made = runtime_dir_open(NULL, &error);

		if (made < 0)
			return log_failure(made, "%s", error.message);
	}

	int r = listen_socket_bind(listener);

	if (r == -EADDRINUSE)
		return log_failure(r,
				   "cannot listen on %s: another process is listening there (stop "
				   "it, or give another --socket)",
				   path);
	if (r == -ENOTSOCK)
		return log_failure(r,
				   "cannot listen on %s: it exists and is not a socket (remove it, "
				   "or give another --socket)",
				   path);
	return r < 0 ? log_failure(r, "cannot listen on %s: %m", path) : 0;
}

bool listen_socket_owns_path(const struct listen_socket *listener)
{
	struct stat file;

	return lstat(listener->address.sun_path, &file) == 0 &&
	       file.st_dev == listener->file.st_dev && file.st_ino == listener->file.st_ino;
}
