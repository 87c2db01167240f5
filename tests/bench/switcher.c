/* SPDX-License-Identifier: MIT */
/*
 * bench-switcher COMMAND...
 *
 * A minimal switcher, which shows how much of a switched connect is the kernel's own cost. It runs
 * COMMAND in a new network namespace and answers each connect with a connected host socket. It has
 * no policy and no checks, so it confines nothing. It serves one process, and IPv4 TCP only.
 */
#include <fcntl.h>
#include <linux/seccomp.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sched.h>
#include <seccomp.h>
#include <signal.h>
#include <stdalign.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "bench.h"

#ifndef SECCOMP_IOCTL_NOTIF_SET_FLAGS
#define SECCOMP_IOCTL_NOTIF_SET_FLAGS SECCOMP_IOW(4, __u64)
#define SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP 1UL
#endif

struct child {
	char **argv;
	scmp_filter_ctx filter;
	int pidfd;
	int notify_fd;
};

/* Shares the parent's memory, so it must not call exit, which runs the parent's handlers. */
static int load_filter_and_exec(void *data)
{
	struct child *child = data;

	if (seccomp_load(child->filter) < 0) {
		warnx("cannot load the seccomp filter");
		return 1;
	}
	child->notify_fd = seccomp_notify_fd(child->filter);
	execvp(child->argv[0], child->argv);
	warn("cannot run %s", child->argv[0]);
	return 127;
}

/*
 * Until its execve the child shares our memory and descriptor table while we sleep, so the notify
 * descriptor that it creates is already ours when clone returns.
 */
static pid_t start_child(struct child *child)
{
	static alignas(16) char stack[256 * 1024];
	const int shared = CLONE_VFORK | CLONE_VM | CLONE_FILES;
	const int flags = shared | CLONE_NEWUSER | CLONE_NEWNET | CLONE_PIDFD | SIGCHLD;

	child->filter = seccomp_init(SCMP_ACT_ALLOW);
	if (seccomp_rule_add(child->filter, SCMP_ACT_NOTIFY, SCMP_SYS(connect), 0) < 0)
		errx(1, "cannot build the seccomp filter");
	return must(
		clone(load_filter_and_exec, stack + sizeof(stack), flags, child, &child->pidfd));
}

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
	const struct iovec local = { .iov_base = &destination, .iov_len = sizeof(destination) };
	const struct iovec remote = {
		.iov_base = (void *)(uintptr_t)call->data.args[1],
		.iov_len = sizeof(destination),
	};

	if (process_vm_readv((pid_t)call->pid, &local, 1, &remote, 1, 0) < 0)
		return -errno;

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

/* Either ioctl fails if a signal has interrupted the connect. Its restart is trapped anew. */
static void answer_one_call(const struct child *child)
{
	struct seccomp_notif call = { 0 };

	if (ioctl(child->notify_fd, SECCOMP_IOCTL_NOTIF_RECV, &call) < 0)
		return;

	struct seccomp_notif_resp reply = { .id = call.id, .error = switch_connect(child, &call) };

	ioctl(child->notify_fd, SECCOMP_IOCTL_NOTIF_SEND, &reply);
}

static void serve_until_exit(const struct child *child)
{
	struct pollfd events[] = {
		{ .fd = child->pidfd, .events = POLLIN },
		{ .fd = child->notify_fd, .events = POLLIN },
	};

	/* As b4ns does, ask for wake-ups on the caller's CPU. Kernels before 6.6 refuse. */
	ioctl(child->notify_fd, SECCOMP_IOCTL_NOTIF_SET_FLAGS, SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP);
	for (;;) {
		must(poll(events, ARRAY_SIZE(events), -1));
		if (events[0].revents)
			return;
		/* POLLHUP: no process has the filter any more. */
		if (!(events[1].revents & POLLIN))
			return;
		answer_one_call(child);
	}
}

int main(int argc, char **argv)
{
	struct child child = { .argv = argv + 1, .notify_fd = -1 };
	int status;
	pid_t pid;

	if (argc < 2)
		errx(2, "usage: bench-switcher COMMAND...");
	pid = start_child(&child);
	serve_until_exit(&child);
	must(waitpid(pid, &status, 0));
	return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
