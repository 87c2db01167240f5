/* SPDX-License-Identifier: MIT */
/* b4nsctl trace: follows a command and all its descendants with ptrace. */
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/descriptors.h"
#include "cli/flags.h"
#include "cli/log.h"
#include "ctl.h"
#include "observe.h"
#include "status/process.h"

/* As env(1) has them. */
enum {
	EXIT_OWN_FAILURE = 125,
	EXIT_CANNOT_RUN,
	EXIT_NOT_FOUND
};

#define SYSCALL_STOP (SIGTRAP | 0x80)
#define OPTIONS                                                                                    \
	(PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE |  \
	 PTRACE_O_TRACEEXEC | PTRACE_O_TRACEEXIT)

static struct writer writer;
static struct task *tasks;
static volatile sig_atomic_t command_pid; /* 0 once it has ended */

static const struct program program = {
	.name = "b4nsctl",
	.usage = "trace -o FILE [--] COMMAND [ARG...]\n"
		 "Run COMMAND, and record the calls on each socket of it and its descendants.\n",
	.examples = "  b4nsctl trace -o curl.trace -- curl https://example.org/\n",
	.flags =
		(const struct flag[]){
			{ "output", 'o', FLAG_TEXT, &writer.path, "FILE",
			  "write the trace to FILE" },
			{ 0 },
		},
};

static struct task **task_link(pid_t tid)
{
	struct task **link = &tasks;

	while (*link && (*link)->tid != tid)
		link = &(*link)->next;
	return link;
}

static void task_forget(pid_t tid)
{
	struct task **link = task_link(tid), *task = *link;

	if (task) {
		*link = task->next;
		free(task->at_risk);
		free(task);
	}
}

/*
 * A new task shows at its own first stop or at its parent's, in either order.
 * At the earlier one neither has run on, so its sockets are those of the fork.
 */
static struct task *task_meet(pid_t tid)
{
	struct task **link = task_link(tid);

	if (*link)
		return *link;

	struct task *task = *link = exit_if_null(malloc(sizeof(*task)));

	*task = (struct task){ .writer = &writer,
			       .tid = tid,
			       .pid = process_status_number(tid, "\nTgid:") ?: tid,
			       .parent = process_status_number(tid, "\nPPid:") };
	if (tid == command_pid)
		observe_all(task, "inherit", CLASS_CREATION);
	else if (tid == task->pid)
		observe_all(task, "fork", CLASS_DERIVATION);
	return task;
}

static void at_syscall(struct task *task)
{
	struct __ptrace_syscall_info info = { 0 };

	ptrace(PTRACE_GET_SYSCALL_INFO, task->tid, sizeof(info), &info);
	if (info.op == PTRACE_SYSCALL_INFO_ENTRY)
		observe_entry(task, &info);
	else if (info.op == PTRACE_SYSCALL_INFO_EXIT)
		observe_return(task, info.exit.rval);
}

/* A thread that calls exec takes over its leader's id. */
static void at_exec(pid_t tid, pid_t former)
{
	struct task *task = *task_link(former);

	if (task && former != tid) {
		task_forget(tid);
		task->tid = tid;
	}
}

/* The descriptors are still there, and close with the last thread. */
static void at_exit(struct task *task)
{
	observe_return(task, -EINTR);
	task->exiting = true;
	for (const struct task *other = tasks; other; other = other->next)
		if (other->pid == task->pid && !other->exiting)
			return;
	observe_all(task, "exit", CLASS_CLOSE);
}

static void at_stop(pid_t tid, int status)
{
	struct task *task = task_meet(tid);
	int event = status >> 16, signal = WSTOPSIG(status);
	unsigned long other = 0;

	if (event)
		ptrace(PTRACE_GETEVENTMSG, tid, 0, &other);
	switch (event) {
	case PTRACE_EVENT_FORK:
	case PTRACE_EVENT_VFORK:
	case PTRACE_EVENT_CLONE:
		/* It may have come and gone already. */
		if (process_status_number((pid_t)other, "\nTracerPid:"))
			task_meet((pid_t)other);
		break;
	case PTRACE_EVENT_EXEC:
		at_exec(tid, (pid_t)other);
		break;
	case PTRACE_EVENT_EXIT:
		at_exit(task);
		break;
	case PTRACE_EVENT_STOP:
		if (signal == SIGTRAP)
			break;
		/* Job control has stopped it, until SIGCONT. */
		ptrace(PTRACE_LISTEN, tid, 0, 0);
		return;
	default:
		if (signal == SYSCALL_STOP)
			at_syscall(task);
	}
	/* This fails only for a task that was killed meanwhile, which the next wait reports. */
	ptrace(PTRACE_SYSCALL, tid, 0, event || signal == SYSCALL_STOP ? 0L : (long)signal);
}

/* Returns the command's wait status, once its last descendant has ended too. */
static int follow(void)
{
	int status, command_status = 0;

	for (pid_t tid; (tid = waitpid(-1, &status, __WALL)) > 0;) {
		if (WIFSTOPPED(status)) {
			at_stop(tid, status);
			continue;
		}
		task_forget(tid);
		if (tid == command_pid) {
			command_status = status;
			command_pid = 0;
		}
	}
	return command_status;
}

static void die_of(int number)
{
	prctl(PR_SET_DUMPABLE, 0); /* a core of ours would replace the command's */
	signal(number, SIG_DFL);
	raise(number);
}

static void pass_on(int number, siginfo_t *info, void *context)
{
	int saved = errno;

	(void)context;
	if (!command_pid)
		die_of(number);
	else if (info->si_code != SI_KERNEL || number == SIGHUP) /* ^C reaches the command too */
		kill(command_pid, number);
	errno = saved;
}

/* After the fork, so that the command starts with the caller's settings. */
static void stand_aside(void)
{
	static const int passed[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2 };
	const struct sigaction action = { .sa_sigaction = pass_on,
					  .sa_flags = SA_SIGINFO | SA_RESTART };

	for (size_t i = 0; i < ARRAY_SIZE(passed); i++)
		sigaction(passed[i], &action, NULL);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	/* Our copies would keep the command's pipes and sockets open. */
	descriptors_silence(STDIN_FILENO);
	descriptors_silence(STDOUT_FILENO);
}

static _Noreturn void run_when_traced(char **command, const int *gate)
{
	char go;

	close(gate[1]);
	if (read(gate[0], &go, 1) != 1)
		_exit(EXIT_OWN_FAILURE);
	execvp(command[0], command);

	int r = log_failure(-errno, "cannot run '%s': %m", command[0]);

	_exit(r == -ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
}

static int start(char **command)
{
	int gate[2];

	if (descriptors_fill_standard() < 0 || pipe2(gate, O_CLOEXEC) < 0)
		return log_failure(-errno, "cannot open a descriptor: %m");
	writer.fd = open(writer.path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
	if (writer.fd < 0)
		return log_failure(-errno, "cannot create %s: %m", writer.path);
	record_write_header(&writer);
	if (writer.error)
		return writer.error;

	command_pid = fork();
	if (command_pid < 0)
		return log_failure(-errno, "cannot start a process: %m");
	if (command_pid == 0)
		run_when_traced(command, gate);
	if (ptrace(PTRACE_SEIZE, command_pid, 0, (long)OPTIONS) < 0)
		return log_failure(-errno,
				   "cannot trace '%s': %m (a debugger, a seccomp profile or "
				   "kernel.yama.ptrace_scope may forbid ptrace)",
				   command[0]);
	stand_aside();
	if (write(gate[1], "", 1) < 0)
		return log_failure(-errno, "cannot start '%s': %m", command[0]);
	descriptors_close_others(&writer.fd, 1);
	return 0;
}

int trace_main(char **argv)
{
	char **command = flags_parse(&program, argv, NULL);

	if (!writer.path)
		flags_usage_error(&program, "trace needs -o FILE");
	if (!*command)
		flags_usage_error(&program, "no command to trace");
	observe_init();
	if (start(command) < 0)
		return EXIT_OWN_FAILURE;

	int status = follow();

	record_write(&writer, &(struct record){ .event = "end" });
	if (writer.error)
		return EXIT_OWN_FAILURE;
	if (WIFSIGNALED(status))
		die_of(WTERMSIG(status));
	return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}
