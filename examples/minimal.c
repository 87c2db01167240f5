/* SPDX-License-Identifier: MIT */
/* Runs a command with no network but b4ns, and publishes one of its ports. */
#include <b4ns.h>
#include <err.h>
#include <errno.h>
#include <sched.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static struct b4ns_error error;

static int must(int result)
{
	if (result < 0)
		errx(125, "%s", *error.message ? error.message : strerror(-result));
	return result;
}

static int sys(long result)
{
	return must(result < 0 ? -errno : (int)result);
}

int main(int argc, char **argv)
{
	struct b4ns_policy *policy;
	struct b4ns_context *context;
	int pair[2], status;

	if (argc < 3)
		errx(2, "usage: minimal HOST_PORT:PORT COMMAND...");
	must(b4ns_policy_new(&policy));
	must(b4ns_policy_set(policy, "publish", argv[1], &error));
	sys(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair));

	pid_t pid = sys(fork());
	close(pair[pid == 0 ? 0 : 1]);
	if (pid == 0) {
		sys(unshare(CLONE_NEWUSER | CLONE_NEWNET));
		must(b4ns_filter_send(pair[1], b4ns_policy_traps(policy), &error));
		execvp(argv[2], argv + 2);
		err(127, "%s", argv[2]);
	}
	must(b4ns_context_receive(&context, policy, pair[0], pid, 0, &error));
	must(b4ns_context_run(context, sys(syscall(SYS_pidfd_open, pid, 0)))); /* until it exits */

	b4ns_context_free(context);
	b4ns_policy_free(policy);
	sys(waitpid(pid, &status, 0));
	return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
