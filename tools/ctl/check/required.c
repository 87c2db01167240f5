/* SPDX-License-Identifier: MIT */
/* Checks of what b4ns cannot run without. */
#include <sched.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/child.h"
#include "base/cleanup.h"
#include "base/error.h"
#include "check.h"
#include "cli/helper_programs.h"
#include "cli/namespaces.h"
#include "command.h"

#define LAUNCHER_SECONDS 20
#define WORKER_DESCRIPTORS 56 /* with no published port */

static int try_kernel(struct trial *trial)
{
	return b4ns_check_kernel(&trial->note);
}

/* b4ns-run may have an AppArmor profile, and we have none. */
static int try_launcher(struct trial *trial)
{
	cleanup_free char *launcher = helper_find("b4ns-run");
	const char *const argv[] = { launcher, "--", "true", NULL };
	cleanup_free char *output = NULL;

	if (!launcher)
		return error_set(&trial->note, -ENOENT,
				 "b4ns-run is missing (install it beside b4nsctl)");
	return command_run(argv, LAUNCHER_SECONDS, &output, &trial->note);
}

static int try_namespaces(struct trial *trial)
{
	return namespaces_need_profile() ? try_launcher(trial) : namespaces_create(&trial->note);
}

/* Nobody answers the notifications, so the process must make no trapped call afterwards. */
static int try_listener(struct trial *trial)
{
	unsigned traps = B4NS_TRAP_CORE;

	return b4ns_filter_install(&traps, &trial->note);
}

static int take_descriptor(pid_t pid, int number)
{
	cleanup_close int pidfd = or_errno(syscall(SYS_pidfd_open, pid, 0));

	if (pidfd < 0)
		return pidfd;
	return or_errno(syscall(SYS_pidfd_getfd, pidfd, number, 0));
}

/* As a worker does, takes a descriptor from a process in a user namespace that it owns. */
static int try_ptrace(struct trial *trial)
{
	pid_t child = or_errno(fork());
	int status;

	if (child < 0)
		return child;
	if (child == 0) {
		/* With no ids mapped, since that takes capabilities which AppArmor may deny. */
		if (unshare(CLONE_NEWUSER) == 0)
			raise(SIGSTOP);
		_exit(EXIT_FAILURE);
	}
	if (waitpid(child, &status, WUNTRACED) < 0 || !WIFSTOPPED(status))
		return trial_skip(trial, "user namespaces");

	int r = take_descriptor(child, STDOUT_FILENO);

	kill(child, SIGKILL);
	child_wait(child);
	return r == -ENOSYS ? trial_skip(trial, "kernel") : r;
}

static int try_descriptor_limit(struct trial *trial)
{
	struct rlimit limit;

	(void)trial;
	if (getrlimit(RLIMIT_NOFILE, &limit) < 0)
		return -errno;
	return limit.rlim_max < WORKER_DESCRIPTORS ? -EMFILE : 0;
}

/*
 * A command needs four processes: itself, its keeper, its worker and a namespace helper.
 * b4nsctl and this trial are two already.
 */
static int try_process_limit(struct trial *trial)
{
	pid_t children[2];
	int r = 0;

	(void)trial;
	/* A child counts against the limit until it is reaped, even if it has exited. */
	for (size_t i = 0; i < ARRAY_SIZE(children); i++) {
		children[i] = or_errno(fork());
		if (children[i] == 0)
			_exit(EXIT_SUCCESS);
		if (children[i] < 0)
			r = children[i];
	}
	for (size_t i = 0; i < ARRAY_SIZE(children); i++)
		child_wait(children[i]);
	return r;
}

const struct check required_checks[] = {
	{ .name = "kernel", .run = try_kernel, .required = true },
	{ .name = "user namespaces", .run = try_namespaces, .required = true },
	{ .name = "seccomp listener", .run = try_listener, .required = true },
	{ .name = "ptrace access",
	  .run = try_ptrace,
	  .required = true,
	  .advice = "a worker cannot reach a container's sockets (set the sysctl "
		    "kernel.yama.ptrace_scope to 2 or less, which from 3 takes a reboot; SELinux "
		    "or AppArmor can forbid it too)" },
	{ .name = "ulimit -n",
	  .run = try_descriptor_limit,
	  .required = true,
	  .advice = "a worker needs 56 descriptors (raise the hard limit)" },
	{ .name = "ulimit -u",
	  .run = try_process_limit,
	  .required = true,
	  .advice = "a container needs three processes beside its own (raise the limit, or the "
		    "cgroup's pids.max)" },
	{ 0 },
};
