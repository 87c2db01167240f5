/* SPDX-License-Identifier: MIT */
/* Starts a yardstick's command under its filter, and passes each trapped call to the yardstick. */
#include "yardstick.h"

#include <linux/filter.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdalign.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "bench.h"

#ifndef SECCOMP_IOCTL_NOTIF_SET_FLAGS
#define SECCOMP_IOCTL_NOTIF_SET_FLAGS SECCOMP_IOW(4, __u64)
#define SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP 1UL
#endif

struct launch {
	char **argv;
	struct sock_fprog filter;
	unsigned int filter_flags;
	struct child *child;
};

/* libseccomp 2.5 cannot load a filter with every flag, so it only compiles this one. */
static struct sock_fprog compile_filter(const struct yardstick *yardstick)
{
	static struct sock_filter code[BPF_MAXINSNS];
	cleanup_close int file = must(memfd_create("filter", MFD_CLOEXEC));
	scmp_filter_ctx rules = seccomp_init(SCMP_ACT_ALLOW);

	if (seccomp_rule_add(rules, SCMP_ACT_NOTIFY, SCMP_SYS(connect), 0) < 0 ||
	    (yardstick->trap_more && yardstick->trap_more(rules) < 0) ||
	    seccomp_export_bpf(rules, file) < 0)
		errx(1, "cannot build the seccomp filter");
	seccomp_release(rules);

	const size_t size = must(pread(file, code, sizeof(code), 0));

	return (struct sock_fprog){ .len = size / sizeof(code[0]), .filter = code };
}

/* Shares the parent's memory, so it must not call exit, which runs the parent's handlers. */
static int load_filter_and_exec(void *data)
{
	const struct launch *launch = data;
	const unsigned int flags = SECCOMP_FILTER_FLAG_NEW_LISTENER | launch->filter_flags;

	prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
	launch->child->notify_fd =
		(int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &launch->filter);
	if (launch->child->notify_fd < 0) {
		warn("cannot load the seccomp filter");
		return 1;
	}
	execvp(launch->argv[0], launch->argv);
	warn("cannot run %s", launch->argv[0]);
	return 127;
}

/*
 * Until its execve the child shares our memory and descriptor table while we sleep, so the notify
 * descriptor that it creates is already ours when clone returns.
 */
static pid_t start_child(const struct yardstick *yardstick, char **argv, struct child *child)
{
	static alignas(16) char stack[256 * 1024];
	const int shared = CLONE_VFORK | CLONE_VM | CLONE_FILES;
	const int flags = shared | CLONE_NEWUSER | CLONE_NEWNET | CLONE_PIDFD | SIGCHLD;
	struct launch launch = {
		.argv = argv,
		.filter = compile_filter(yardstick),
		.filter_flags = yardstick->filter_flags,
		.child = child,
	};

	return must(
		clone(load_filter_and_exec, stack + sizeof(stack), flags, &launch, &child->pidfd));
}

int read_destination(const struct seccomp_notif *call, struct sockaddr_in *destination)
{
	const struct iovec local = { .iov_base = destination, .iov_len = sizeof(*destination) };
	const struct iovec remote = {
		.iov_base = (void *)(uintptr_t)call->data.args[1],
		.iov_len = sizeof(*destination),
	};

	return or_errno(process_vm_readv((pid_t)call->pid, &local, 1, &remote, 1, 0));
}

/* The ioctl fails if a signal has interrupted the call. Its restart is trapped anew. */
void reply(const struct child *child, const struct seccomp_notif *call, int result)
{
	struct seccomp_notif_resp response = { .id = call->id, .error = result };

	ioctl(child->notify_fd, SECCOMP_IOCTL_NOTIF_SEND, &response);
}

static void serve_until_exit(const struct yardstick *yardstick, const struct child *child)
{
	struct pollfd events[] = {
		{ .fd = child->pidfd, .events = POLLIN },
		{ .fd = child->notify_fd, .events = POLLIN },
	};

	/* As b4ns does, ask for wake-ups on the caller's CPU. Kernels before 6.6 refuse. */
	ioctl(child->notify_fd, SECCOMP_IOCTL_NOTIF_SET_FLAGS, SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP);
	for (;;) {
		struct seccomp_notif call = { 0 };

		must(poll(events, ARRAY_SIZE(events), -1));
		if (events[0].revents)
			return;
		/* POLLHUP: no process has the filter any more. */
		if (!(events[1].revents & POLLIN))
			return;
		if (ioctl(child->notify_fd, SECCOMP_IOCTL_NOTIF_RECV, &call) == 0)
			yardstick->answer(child, &call);
	}
}

int yardstick_main(const struct yardstick *yardstick, int argc, char **argv)
{
	struct child child = { .notify_fd = -1 };
	int status;
	pid_t pid;

	if (argc < 2)
		errx(2, "usage: %s COMMAND...", program_invocation_short_name);
	pid = start_child(yardstick, argv + 1, &child);
	serve_until_exit(yardstick, &child);
	must(waitpid(pid, &status, 0));
	return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
