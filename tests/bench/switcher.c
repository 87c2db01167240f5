/* SPDX-License-Identifier: MIT */
/*
 * bench-switcher COMMAND...
 *
 * A minimal switcher, which shows how much of a switched connect is the kernel's own cost. It
 * answers each connect with a connected host socket, and checks nothing.
 */
#include <fcntl.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "base/cleanup.h"
#include "bench.h"
#include "yardstick.h"

/* A new host socket with the two settings that most clients make: O_NONBLOCK and TCP_NODELAY. */
static int host_socket_like(int original)
{
	int type = SOCK_STREAM, nodelay, fd;

	if (must(fcntl(original, F_GETFL)) & O_NONBLOCK)
		type |= SOCK_NONBLOCK;
	fd = must(socket(AF_INET, type, 0));
	must(getsockopt(original, IPPROTO_TCP, TCP_NODELAY, &nodelay, &(socklen_t){ sizeof(int) }));
	must(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &nodelay, sizeof(nodelay)));
	return fd;
}

/* Returns the result of the trapped connect: 0 or a negative errno. */
static int switch_connect(const struct child *child, const struct seccomp_notif *call)
{
	const int number = (int)call->data.args[0];
	struct sockaddr_in destination;
	const int copied = read_destination(call, &destination);

	if (copied < 0)
		return copied;

	cleanup_close int original = (int)syscall(SYS_pidfd_getfd, child->pidfd, number, 0);
	if (original < 0)
		return -errno;

	cleanup_close int host = host_socket_like(original);
	const int result =
		or_errno(connect(host, (struct sockaddr *)&destination, sizeof(destination)));
	const struct seccomp_notif_addfd replacement = {
		.id = call->id,
		.flags = SECCOMP_ADDFD_FLAG_SETFD,
		.srcfd = host,
		.newfd = number,
		.newfd_flags = O_CLOEXEC,
	};

	if (ioctl(child->notify_fd, SECCOMP_IOCTL_NOTIF_ADDFD, &replacement) < 0)
		return -errno;
	return result;
}

static void answer(const struct child *child, const struct seccomp_notif *call)
{
	reply(child, call, switch_connect(child, call));
}

int main(int argc, char **argv)
{
	return yardstick_main(&(struct yardstick){ .answer = answer }, argc, argv);
}
