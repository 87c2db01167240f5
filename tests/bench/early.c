/* SPDX-License-Identifier: MIT */
/*
 * bench-early COMMAND...
 *
 * The least that early sockets can cost. Every TCP socket is the host's from its birth, so connect
 * has nothing to swap. Unlike the minimal switcher, this pays for the checks that b4ns cannot do
 * without: that the descriptor is still that socket, that the caller still waits, and that connect
 * itself never blocks.
 */
#include <fcntl.h>
#include <linux/kcmp.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "base/cleanup.h"
#include "bench.h"
#include "yardstick.h"

#ifndef SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
#define SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV (1UL << 5)
#endif

#define SOCK_TYPE_MASK 0xf

/* Our descriptor for each socket that has yet to connect, by the child's descriptor; else -1. */
static int unconnected[65536];
static pid_t own_pid;

static int trap_tcp_sockets(scmp_filter_ctx filter)
{
	return seccomp_rule_add(filter, SCMP_ACT_NOTIFY, SCMP_SYS(socket), 2,
				SCMP_A0(SCMP_CMP_EQ, AF_INET),
				SCMP_A1(SCMP_CMP_MASKED_EQ, SOCK_TYPE_MASK, SOCK_STREAM));
}

/* Installing the descriptor also ends the call, so only a failure still needs a reply. */
static int hand_over_socket(const struct child *child, const struct seccomp_notif *call)
{
	const int type = (int)call->data.args[1];
	cleanup_close int host = or_errno(socket(AF_INET, type, 0));

	if (host < 0)
		return host;

	const struct seccomp_notif_addfd addition = {
		.id = call->id,
		.flags = SECCOMP_ADDFD_FLAG_SEND,
		.srcfd = host,
		.newfd_flags = type & SOCK_CLOEXEC ? O_CLOEXEC : 0,
	};
	const int number = or_errno(ioctl(child->notify_fd, SECCOMP_IOCTL_NOTIF_ADDFD, &addition));

	if (number >= 0 && (size_t)number < ARRAY_SIZE(unconnected)) {
		close_fd(&unconnected[number]);
		unconnected[number] = take_fd(&host);
	}
	return number;
}

/* Returns our descriptor for the socket of a trapped connect, or -EBADF if we did not make it. */
static int take_socket(const struct seccomp_notif *call)
{
	const unsigned int number = (unsigned int)call->data.args[0];

	if (number >= ARRAY_SIZE(unconnected) || unconnected[number] < 0)
		return -EBADF;
	if (syscall(SYS_kcmp, own_pid, call->pid, KCMP_FILE, unconnected[number], number) != 0)
		return -EBADF;
	return take_fd(&unconnected[number]);
}

static int try_connect(int fd, const struct sockaddr_in *destination)
{
	return or_errno(connect(fd, (const struct sockaddr *)destination, sizeof(*destination)));
}

/* Over a veth pair the handshake is mostly complete at once, so ask again before waiting. */
static int connect_to_completion(int fd, const struct sockaddr_in *destination)
{
	for (;;) {
		const int result = try_connect(fd, destination);

		if (result == -EALREADY)
			must(poll(&(struct pollfd){ .fd = fd, .events = POLLOUT }, 1, -1));
		else if (result != -EINPROGRESS)
			return result;
	}
}

/* Returns the result of the trapped connect: 0 or a negative errno. */
static int connect_for_child(const struct child *child, const struct seccomp_notif *call)
{
	cleanup_close int host = take_socket(call);
	struct sockaddr_in destination;
	int result;

	if (host < 0)
		return host;
	result = read_destination(call, &destination);
	if (result < 0)
		return result;
	if (ioctl(child->notify_fd, SECCOMP_IOCTL_NOTIF_ID_VALID, &call->id) < 0)
		return -errno;

	const int flags = must(fcntl(host, F_GETFL));

	if (flags & O_NONBLOCK)
		return try_connect(host, &destination);
	must(fcntl(host, F_SETFL, flags | O_NONBLOCK));
	result = connect_to_completion(host, &destination);
	must(fcntl(host, F_SETFL, flags));
	return result;
}

static void answer(const struct child *child, const struct seccomp_notif *call)
{
	if (call->data.nr == SYS_connect) {
		reply(child, call, connect_for_child(child, call));
		return;
	}

	const int number = hand_over_socket(child, call);

	if (number < 0)
		reply(child, call, number);
}

int main(int argc, char **argv)
{
	const struct yardstick early = {
		.trap_more = trap_tcp_sockets,
		/* A connect that a signal restarted would find its socket taken. */
		.filter_flags = SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV,
		.answer = answer,
	};

	own_pid = getpid();
	for (size_t i = 0; i < ARRAY_SIZE(unconnected); i++)
		unconnected[i] = -1;
	allow_most_descriptors();
	return yardstick_main(&early, argc, argv);
}
