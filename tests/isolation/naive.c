/* SPDX-License-Identifier: MIT */
/*
 * naive COMMAND...: a socket switcher with the flaw that b4ns is built to avoid.
 * It checks a call and then lets the kernel continue it. A race that cannot beat
 * this program would prove nothing about b4ns.
 */
#include <arpa/inet.h>
#include <err.h>
#include <linux/net.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <seccomp.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/ioctl.h>
#include <sys/pidfd.h>
#include <sys/uio.h>

#include "base/cleanup.h"

#define DENIED "192.0.2.1" /* its one egress rule: the lab's host */

static pid_t child;

static void peek(uint64_t address, void *buffer, size_t length)
{
	struct iovec to = { buffer, length }, from = { (void *)(uintptr_t)address, length };

	if (process_vm_readv(child, &to, 1, &from, 1, 0) < 0)
		err(1, "cannot read the caller's memory");
}

static uint64_t option(int sock, int name)
{
	uint64_t value = 0;
	socklen_t length = sizeof(value);

	getsockopt(sock, SOL_SOCKET, name, &value, &length);
	return value;
}

/* Switches a TCP socket that connects out. A host socket may then only disconnect. */
static bool allow(int listener, int pidfd, const struct seccomp_notif *request)
{
	uint32_t args[2] = { request->data.args[0], request->data.args[1] };
	bool connects = request->data.nr == SCMP_SYS(connect);
	cleanup_close int host = socket(AF_INET, SOCK_STREAM, 0);
	cleanup_close int sock = -1;
	struct sockaddr_in to = { 0 };
	bool outward;

	if (request->data.arch != seccomp_arch_native()) {
		connects = args[0] == SYS_CONNECT;
		peek(args[1], args, sizeof(args));
	}
	if (connects)
		peek(args[1], &to, sizeof(to));
	outward = to.sin_family == AF_INET && ntohl(to.sin_addr.s_addr) >> 24 != IN_LOOPBACKNET &&
		  to.sin_addr.s_addr != inet_addr(DENIED);

	sock = pidfd_getfd(pidfd, (int)args[0], 0);
	if (option(sock, SO_NETNS_COOKIE) == option(host, SO_NETNS_COOKIE))
		return outward || (connects && to.sin_family == AF_UNSPEC);
	if (outward && option(sock, SO_PROTOCOL) == IPPROTO_TCP) {
		struct seccomp_notif_addfd swap = {
			.id = request->id,
			.flags = SECCOMP_ADDFD_FLAG_SETFD,
			.srcfd = host,
			.newfd = args[0],
		};

		return ioctl(listener, SECCOMP_IOCTL_NOTIF_ADDFD, &swap) >= 0;
	}
	return true;
}

/* This process makes none of the trapped calls, so it can share the filter with its child. */
static int install_filter(void)
{
	const int calls[] = { SCMP_SYS(connect), SCMP_SYS(bind), SCMP_SYS(listen),
			      SCMP_SYS(setsockopt) };
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
	int listener;

#ifdef __x86_64__
	seccomp_arch_add(filter, SCMP_ARCH_X86);
#endif
	for (size_t i = 0; i < ARRAY_SIZE(calls); i++)
		seccomp_rule_add(filter, SCMP_ACT_NOTIFY, calls[i], 0);
	if (seccomp_load(filter))
		errx(1, "cannot load the filter");
	listener = seccomp_notify_fd(filter);
	seccomp_release(filter);
	return listener;
}

static void child_ended(int signal)
{
	(void)signal;
	_exit(0);
}

int main(int argc, char **argv)
{
	int listener = install_filter(), pidfd;

	if (argc < 2)
		errx(2, "no command");
	signal(SIGCHLD, child_ended);
	child = fork();
	if (child == 0) {
		if (unshare(CLONE_NEWUSER | CLONE_NEWNET) == 0)
			execv(argv[1], argv + 1);
		err(1, "cannot run %s", argv[1]);
	}
	pidfd = pidfd_open(child, 0);
	if (pidfd < 0)
		err(1, "cannot start the command");

	for (;;) {
		struct seccomp_notif request = { 0 };
		struct seccomp_notif_resp response = { 0 };

		if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &request))
			err(1, "cannot receive a call");
		response.id = request.id;
		if (allow(listener, pidfd, &request))
			response.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
		else
			response.error = -EPERM;
		ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &response);
	}
}
