/* SPDX-License-Identifier: MIT */
/*
 * The parent is outside the namespaces, in the command's process group, with all signals blocked.
 */
#include "parent.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/descriptors.h"
#include "base/events.h"
#include "cli/log.h"

#define SUMMARY_TIMEOUT_MS 10000

/* Whether the command has got this signal too, as a member of our process group. */
static bool has_reached_command(const siginfo_t *info, pid_t command)
{
	if (info->si_code != SI_KERNEL)
		return info->si_code == SI_USER && info->si_pid == command;

	switch (info->si_signo) {
	case SIGINT:
	case SIGQUIT:
	case SIGTSTP:
	case SIGTTIN:
	case SIGTTOU:
	case SIGWINCH:
		return true;
	case SIGHUP:
	case SIGCONT:
		/* A terminal that hangs up signals only the leader of its session. */
		return getsid(0) != getpid();
	default:
		return false;
	}
}

static void take_default_action(int number)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, number);
	signal(number, SIG_DFL);
	kill(getpid(), number);
	sigprocmask(SIG_UNBLOCK, &set, NULL);
	sigprocmask(SIG_BLOCK, &set, NULL);
}

static bool is_pending(int number)
{
	sigset_t pending;

	return sigpending(&pending) == 0 && sigismember(&pending, number);
}

/* Returns the command's wait status. */
static int forward_signals(pid_t command)
{
	bool was_asked_to_stop = false;
	sigset_t all;

	sigfillset(&all);
	for (;;) {
		siginfo_t info;
		int number = sigwaitinfo(&all, &info), status;

		if (number == SIGTSTP || number == SIGCONT)
			was_asked_to_stop = number == SIGTSTP;
		if (number > 0 && number != SIGCHLD && !has_reached_command(&info, command))
			kill(command, number);
		/* As process 1 or a subreaper, we get others too. */
		for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0;) {
			if (pid != command)
				continue;
			if (!WIFSTOPPED(status))
				return status;
			/*
			 * For job control. Whoever stops the command alone would not continue us.
			 */
			if ((WSTOPSIG(status) != SIGSTOP || was_asked_to_stop) &&
			    !is_pending(SIGCONT))
				take_default_action(WSTOPSIG(status));
		}
	}
}

/* See struct recorder_outputs. */
static void copy_summary(int link)
{
	struct pollfd readable = for_reading(link);
	char text[4096];

	shutdown(link, SHUT_WR);
	while (TEMP_FAILURE_RETRY(poll(&readable, 1, SUMMARY_TIMEOUT_MS)) > 0) {
		ssize_t length = read(link, text, sizeof(text));

		if (length <= 0)
			return;
		(void)!write(STDERR_FILENO, text, length);
	}
	log_warning("not waiting any longer for the record of this run");
}

static _Noreturn void run_parent(pid_t command, int link)
{
	sigset_t impatience;

	/* Whoever waits for the end of a pipe must see the command close it. */
	descriptors_close_others(&link, 1);
	descriptors_silence(STDIN_FILENO);
	descriptors_silence(STDOUT_FILENO);

	const int status = forward_signals(command);

	/* Those that are pending were for the command. A further one ends our wait. */
	sigemptyset(&impatience);
	sigaddset(&impatience, SIGINT);
	sigaddset(&impatience, SIGTERM);
	while (sigtimedwait(&impatience, NULL, &(struct timespec){ 0 }) > 0)
		continue;
	sigprocmask(SIG_UNBLOCK, &impatience, NULL);
	copy_summary(link);
	if (!WIFSIGNALED(status))
		_exit(WEXITSTATUS(status));
	/* Our core must not replace the command's. */
	prctl(PR_SET_DUMPABLE, 0, 0, 0, 0);
	take_default_action(WTERMSIG(status));
	_exit(128 + WTERMSIG(status));
}

/* systemd's socket activation names the process that the descriptors are for. */
static void take_over_activation(pid_t parent)
{
	const char *owner = getenv("LISTEN_PID");
	char own[16];

	if (!owner || strtol(owner, NULL, 10) != parent)
		return;
	snprintf(own, sizeof(own), "%d", getpid());
	setenv("LISTEN_PID", own, 1);
}

int parent_stay(struct parent_link *link)
{
	const pid_t parent = getpid();
	struct sigaction old_action;
	sigset_t all, old_mask;
	int pair[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
		return -errno;
	*link = (struct parent_link){ .server = pair[0], .own = pair[1] };
	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, &old_mask);
	/* If SIGCHLD were ignored, the exit status would be lost. */
	sigaction(SIGCHLD, &(struct sigaction){ .sa_handler = SIG_DFL }, &old_action);

	const pid_t command = or_errno(fork());

	if (command > 0)
		run_parent(command, link->own);
	sigaction(SIGCHLD, &old_action, NULL);
	sigprocmask(SIG_SETMASK, &old_mask, NULL);
	if (command < 0)
		return command;
	/* SIGKILL cannot be forwarded. */
	prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
	if (getppid() != parent)
		return -ESRCH;
	take_over_activation(parent);
	return or_errno(fcntl(link->server, F_SETFD, 0));
}

void parent_report_failure(const struct parent_link *link)
{
	if (link->own >= 0)
		send(link->own, "", 1, MSG_NOSIGNAL);
}
