/* SPDX-License-Identifier: MIT */
/*
 * embed run|dispatch|handle [--FLAG=VALUE]... COMMAND...
 *
 * What examples/minimal.c does not show: a runtime with a loop and a SIGCHLD handler of its own.
 * It passes the notify descriptor by itself, since b4ns_context_receive would keep that.
 */
#include <err.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <syslog.h>

#include "b4ns.h"
#include "base/cleanup.h"
#include "base/fdpass.h"

#define INTERFACE_INDEX 77 /* of the link that a test makes, if it gives --interface */

static struct b4ns_error error;

static int must(int result)
{
	if (result < 0)
		errx(125, "%s (%s)", error.message, strerror(-result));
	return result;
}

static void log_line(void *data, int priority, const char *message)
{
	(void)data;
	(void)priority;
	warnx("%s", message);
}

static void serve_run(struct b4ns_context *context, int notify)
{
	must(b4ns_context_attach(context, notify));
	must(b4ns_context_run(context, -1));
}

static void serve_dispatch(struct b4ns_context *context, int notify)
{
	struct pollfd ready = { must(b4ns_context_fd(context)), POLLIN, 0 };

	must(b4ns_context_attach(context, notify));
	while (must(b4ns_context_dispatch(context)) > 0)
		poll(&ready, 1, -1);
}

static void serve_handle(struct b4ns_context *context, int notify)
{
	struct pollfd fds[] = { { notify, POLLIN, 0 },
				{ must(b4ns_context_fd(context)), POLLIN, 0 } };

	while (TEMP_FAILURE_RETRY(poll(fds, 2, -1)) > 0 && !(fds[0].revents & POLLHUP)) {
		struct seccomp_notif request = { 0 };

		if (fds[1].revents)
			must(b4ns_context_dispatch(context));
		if (fds[0].revents && ioctl(notify, SECCOMP_IOCTL_NOTIF_RECV, &request) == 0 &&
		    !b4ns_context_handle(context, notify, &request))
			errx(125, "call %d was reported, but is not the library's",
			     request.data.nr);
	}
}

static _Noreturn void container(int channel, unsigned traps, char **command)
{
	must(or_errno(unshare(CLONE_NEWUSER | CLONE_NEWNET)));

	int notify = must(b4ns_filter_install(&traps, &error));
	must(fdpass_send(channel, &traps, sizeof(traps), &notify, 1));
	if (read(channel, &traps, 1) == 1)
		execvp(command[0], command);
	err(127, "%s", command[0]);
}

/* The library's own children must not show here. */
static pid_t child;
static volatile sig_atomic_t status = -1;

static void reap(int number, siginfo_t *info, void *unused)
{
	(void)number;
	(void)unused;
	if (info->si_pid != child)
		_exit(124);
	status = info->si_status;
	waitpid(child, NULL, 0);
}

int main(int argc, char **argv)
{
	struct b4ns_policy *policy;
	struct b4ns_context *context;
	int pair[2], notify = -1;
	size_t count = 1;
	int word = 2;

	must(b4ns_policy_new(&policy));
	for (; word < argc && strncmp(argv[word], "--", 2) == 0; word++) {
		char *value = argv[word] + 2;
		const char *name = strsep(&value, "=");

		must(b4ns_policy_set(policy, name, value, &error));
	}
	if (word >= argc)
		errx(2, "usage: embed run|dispatch|handle [--FLAG=VALUE]... COMMAND...");
	must(or_errno(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair)));

	unsigned traps = b4ns_policy_traps(policy);
	child = must(or_errno(fork()));
	if (child == 0)
		container(pair[1], traps, argv + word);
	sigaction(SIGCHLD, &(struct sigaction){ .sa_sigaction = reap, .sa_flags = SA_SIGINFO },
		  NULL);
	must(fdpass_receive(pair[0], &traps, sizeof(traps), &notify, &count, 0));
	must(b4ns_context_new(&context, policy, child, traps, &error));
	b4ns_context_set_log(context, log_line, NULL, LOG_WARNING);
	if (b4ns_policy_interface(policy) == B4NS_INTERFACE_ON)
		b4ns_context_set_interface(context, INTERFACE_INDEX);
	must(fdpass_send(pair[0], "", 1, NULL, 0));

	if (strcmp(argv[1], "run") == 0)
		serve_run(context, notify);
	else if (strcmp(argv[1], "dispatch") == 0)
		serve_dispatch(context, notify);
	else
		serve_handle(context, notify);
	b4ns_context_free(context);
	b4ns_policy_free(policy);
	while (status < 0)
		poll(NULL, 0, 1);
	return status;
}
