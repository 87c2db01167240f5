/* SPDX-License-Identifier: MIT */
/* b4nsctl trace: follows a command and all its descendants with ptrace. */
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/descriptors.h"
#include "base/procfs.h"
#include "cli/flags.h"
#include "cli/log.h"
#include "cli/out_of_memory.h"
#include "observe.h"
#include "subcommands.h"

/* The exit statuses of env(1). */
enum {
	EXIT_OWN_FAILURE = 125,
	EXIT_CANNOT_RUN = 126,
	EXIT_NOT_FOUND = 127,
};

#define SYSCALL_STOP (SIGTRAP | 0x80)
#define TRACE_OPTIONS                                                                              \
	(PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE |  \
	 PTRACE_O_TRACEEXEC | PTRACE_O_TRACEEXIT)

static struct writer writer;
static struct task *tasks;
static volatile sig_atomic_t command_pid; /* 0 once it has ended */

static const struct flag flags[] = {
	{ .name = "output",
	  .letter = 'o',
	  .kind = FLAG_TEXT,
	  .target = &writer.path,
	  .value_name = "FILE",
	  .help = "write the trace to FILE" },
	{ 0 },
};

static const struct program program = {
	.name = "b4nsctl",
	.usage = "trace -o FILE [--] COMMAND [ARG...]\n"
		 "Run COMMAND, and record the calls on each socket of it and its descendants.\n",
	.examples = "  b4nsctl trace -o curl.trace -- curl https://example.org/\n",
	.flags = flags,
};

/* A pid in a thread's status file, or 0 if the thread has gone. */
static pid_t status_pid(pid_t tid, const char *key)
{
	uint64_t pid;

	return proc_status_number(tid, key, 10, &pid) < 0 ? 0 : (pid_t)pid;
}

/* The link that points to the task, or the NULL one at the end of the list. */
static struct task **task_link(pid_t tid)
{
	struct task **link = &tasks;

	while (*link && (*link)->tid != tid)
		link = &(*link)->next;
	return link;
}

static void task_forget(pid_t tid)
{
	struct task **link = task_link(tid);
	struct task *task = *link;

	if (!task)
		return;
	*link = task->next;
	free(task->closable);
	free(task);
}

/*
 * ptrace reports a new task twice, in either order: by its own first stop, and by its parent's
 * fork event. At the first report both are still stopped, so its sockets are those of the fork.
 */
static struct task *task_find_or_add(pid_t tid)
{
	struct task **link = task_link(tid);

	if (*link)
		return *link;

	struct task *task = exit_if_null(malloc(sizeof(*task)));

	*task = (struct task){
		.writer = &writer,
		.tid = tid,
		.pid = status_pid(tid, "\nTgid:") ?: tid,
		.parent = status_pid(tid, "\nPPid:"),
	};
	*link = task;
	if (tid == command_pid)
		observe_all(task, "inherit", (struct record){ .class = CLASS_CREATION });
	else if (tid == task->pid)
		observe_all(task, "fork",
			    (struct record){ .class = CLASS_DERIVATION, .parent = task->parent });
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

/* At this stop the descriptors are still open. They close when the last thread exits. */
static void at_exit(struct task *task)
{
	observe_return(task, -EINTR);
	task->exiting = true;
	for (const struct task *other = tasks; other; other = other->next)
		if (other->pid == task->pid && !other->exiting)
			return;
	observe_all(task, "exit", (struct record){ .class = CLASS_CLOSE });
}

/* The thread id that comes with a fork or exec event. */
static pid_t event_tid(pid_t tid)
{
	unsigned long message = 0;

	ptrace(PTRACE_GETEVENTMSG, tid, 0, &message);
	return (pid_t)message;
}

static void at_fork(pid_t child)
{
	/* The child may have run and exited before its parent's event is reported. */
	if (status_pid(child, "\nTracerPid:"))
		task_find_or_add(child);
}

static void at_stop(pid_t tid, int status)
{
	struct task *task = task_find_or_add(tid);
	int event = status >> 16;
	long signal_to_deliver = 0;

	switch (event) {
	case PTRACE_EVENT_FORK:
	case PTRACE_EVENT_VFORK:
	case PTRACE_EVENT_CLONE:
		at_fork(event_tid(tid));
		break;
	case PTRACE_EVENT_EXEC:
		at_exec(tid, event_tid(tid));
		break;
	case PTRACE_EVENT_EXIT:
		at_exit(task);
		break;
	case PTRACE_EVENT_STOP:
		if (WSTOPSIG(status) == SIGTRAP)
			break;
		/* A group-stop: PTRACE_LISTEN leaves the task stopped until SIGCONT. */
		ptrace(PTRACE_LISTEN, tid, 0, 0);
		return;
	default:
		if (WSTOPSIG(status) == SYSCALL_STOP)
			at_syscall(task);
		else
			signal_to_deliver = WSTOPSIG(status);
	}
	/* This fails only for a task that was killed meanwhile, which the next wait reports. */
	ptrace(PTRACE_SYSCALL, tid, 0, signal_to_deliver);
}

/* Returns the command's wait status, once its last descendant has ended too. */
static int trace_until_exit(void)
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

static void die_of_signal(int number)
{
	prctl(PR_SET_DUMPABLE, 0); /* a core of ours would replace the command's */
	signal(number, SIG_DFL);
	raise(number);
}

/* The terminal sends ^C and ^\ to the command too, but a hang-up only to the session leader. */
static void forward_signal(int number, siginfo_t *info, void *context)
{
	int saved = errno;

	(void)context;
	if (!command_pid)
		die_of_signal(number);
	else if (info->si_code != SI_KERNEL || number == SIGHUP)
		kill(command_pid, number);
	errno = saved;
}

/*
 * Keeps the tracer from changing how the command ends, or when its pipes close. This comes after
 * the fork, so that the command starts with our caller's signal dispositions.
 */
static void become_transparent(void)
{
	static const int forwarded[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2 };
	const struct sigaction action = { .sa_sigaction = forward_signal,
					  .sa_flags = SA_SIGINFO | SA_RESTART };

	for (size_t i = 0; i < ARRAY_SIZE(forwarded); i++)
		sigaction(forwarded[i], &action, NULL);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	/* Our copies would keep the command's pipes and sockets open. */
	descriptors_silence(STDIN_FILENO);
	descriptors_silence(STDOUT_FILENO);
}

/* In the child: the parent writes a byte once it has attached. */
static _Noreturn void run_when_traced(char **command, const int *start_pipe)
{
	char go;

	close(start_pipe[1]);
	if (read(start_pipe[0], &go, 1) != 1)
		_exit(EXIT_OWN_FAILURE);
	execvp(command[0], command);

	int r = log_failure(-errno, "cannot run '%s': %m", command[0]);

	_exit(r == -ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
}

static int start_command(char **command)
{
	int start_pipe[2];

	if (descriptors_fill_standard() < 0 || pipe2(start_pipe, O_CLOEXEC) < 0)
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
		run_when_traced(command, start_pipe);
	if (ptrace(PTRACE_SEIZE, command_pid, 0, (long)TRACE_OPTIONS) < 0)
		return log_failure(-errno,
				   "cannot trace '%s': %m (a debugger, a seccomp profile or "
				   "kernel.yama.ptrace_scope may forbid ptrace)",
				   command[0]);
	become_transparent();
	if (write(start_pipe[1], "", 1) < 0)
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
	if (start_command(command) < 0)
		return EXIT_OWN_FAILURE;

	int status = trace_until_exit();

	record_write(&writer, &(struct record){ .event = "end" });
	if (writer.error)
		return EXIT_OWN_FAILURE;
	if (!WIFSIGNALED(status))
		return WEXITSTATUS(status);
	die_of_signal(WTERMSIG(status));
	return 128 + WTERMSIG(status); /* the signal is blocked, or we are pid 1 */
}
