/* SPDX-License-Identifier: MIT */
/*
 * /proc does not show TIF_SIGPENDING, but often implies it. A caller sleeps interruptibly (state
 * S) until something wakes it, and killably (D) from then on, so a change from S to D means that
 * the flag is set. But ADDFD wakes the caller too, and a switched connect waits in D from the
 * start. There we go by the pending signals. One that is pending for the whole process does not
 * say which thread the kernel chose, so if no thread takes it, we set the flag on the caller.
 */
#include "signals.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

#include "base/child.h"
#include "base/cleanup.h"
#include "base/procfs.h"
#include "call.h"
#include "switch/notify.h"

#define SIGNAL_BIT(number) (UINT64_C(1) << ((number)-1))

/* The kernel offers these to the child's parent or the running thread, and others to the first. */
#define NOT_FOR_FIRST_THREAD                                                                       \
	(SIGNAL_BIT(SIGCHLD) | SIGNAL_BIT(SIGPROF) | SIGNAL_BIT(SIGVTALRM) | SIGNAL_BIT(SIGXCPU))

/* Language runtimes and the C library (32 and 33) catch these in programs that expect no signal. */
#define RARELY_SENT                                                                                \
	(SIGNAL_BIT(SIGINT) | SIGNAL_BIT(SIGILL) | SIGNAL_BIT(SIGABRT) | SIGNAL_BIT(SIGBUS) |      \
	 SIGNAL_BIT(SIGFPE) | SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(32) | SIGNAL_BIT(33))

/* A thread that can run takes its signal well within this many polls. The likeliest goes first. */
#define POLLS_FOR_FIRST_THREAD 3
#define POLLS_FOR_OTHER_THREADS 8

struct status {
	char state;
	uint64_t pid, threads, own, shared, blocked, caught;
};

static bool read_status(pid_t tid, struct status *status)
{
	cleanup_close int file = proc_open(tid, O_RDONLY, "status");
	char text[8192];
	const char *state =
		proc_read(file, text, sizeof(text)) > 0 ? proc_field(text, "\nState:\t") : NULL;

	if (!state)
		return false;
	status->state = *state;
	return proc_number(text, "\nTgid:", 10, &status->pid) &&
	       proc_number(text, "\nThreads:", 10, &status->threads) &&
	       proc_number(text, "\nSigPnd:", 16, &status->own) &&
	       proc_number(text, "\nShdPnd:", 16, &status->shared) &&
	       proc_number(text, "\nSigBlk:", 16, &status->blocked) &&
	       proc_number(text, "\nSigCgt:", 16, &status->caught);
}

/*
 * A group stop flags every thread. A thread in state T proves one, and a thread in S disproves it.
 */
static bool is_stopping(pid_t tid)
{
	cleanup_close int fd = proc_open(tid, O_RDONLY | O_DIRECTORY, "task");
	DIR *tasks = fd < 0 ? NULL : fdopendir(fd);
	const struct dirent *entry;
	char state = 0;

	if (!tasks)
		return false;
	take_fd(&fd);
	while (state != 'T' && state != 'S' && (entry = readdir(tasks))) {
		pid_t other = (pid_t)strtol(entry->d_name, NULL, 10);
		struct status status;

		if (other && other != tid && read_status(other, &status))
			state = status.state;
	}
	closedir(tasks);
	return state == 'T';
}

static struct signal_process *process_of(struct signal_scan *scan, pid_t pid, pid_t tid)
{
	struct signal_process *process =
		&scan->processes[(size_t)pid % ARRAY_SIZE(scan->processes)];

	if (process->pid != pid)
		*process = (struct signal_process){ .pid = pid, .stopping = is_stopping(tid) };
	return process;
}

static bool seize_and_interrupt(const struct call *call)
{
	pid_t tid = (pid_t)call->request.pid;

	/* While the call waits, the id has not been given to another thread. */
	return ptrace(PTRACE_SEIZE, tid, NULL, NULL) == 0 &&
	       notify_is_valid(call->notify, call->request.id) &&
	       ptrace(PTRACE_INTERRUPT, tid, NULL, NULL) == 0;
}

/*
 * Sets TIF_SIGPENDING without a signal. PTRACE_INTERRUPT sets the flag and asks for a
 * trap; the tracer's exit cancels the trap, and only the thread itself clears the
 * flag. This fails for a thread that has a tracer already.
 */
static bool set_sigpending(const struct call *call)
{
	sigset_t all, before;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);

	/* Like a namespace helper, it has no exit signal and runs no atfork handler. */
	pid_t tracer = (pid_t)syscall(SYS_clone, 0, 0, 0, 0, 0);
	if (tracer == 0)
		_exit(seize_and_interrupt(call) ? EXIT_SUCCESS : EXIT_FAILURE);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return tracer > 0 && child_wait(tracer) == 0;
}

/* Returns how many polls in a row have found one of these signals pending. */
static unsigned count_polls(struct signal_watch *watch, uint64_t shared)
{
	if (watch->shared & shared) {
		watch->shared &= shared;
		return ++watch->polls;
	}
	watch->shared = shared;
	watch->polls = shared != 0;
	return watch->polls;
}

static bool has_sigpending_among_threads(const struct call *call, const struct status *status,
					 struct signal_watch *watch, struct signal_scan *scan)
{
	pid_t tid = (pid_t)call->request.pid, pid = (pid_t)status->pid;
	struct signal_process *process = process_of(scan, pid, tid);

	if (process->stopping)
		return true;

	unsigned polls = count_polls(watch, status->shared & ~status->blocked);
	bool is_first_choice = tid == pid && (watch->shared & ~NOT_FOR_FIRST_THREAD);
	unsigned enough = is_first_choice ? POLLS_FOR_FIRST_THREAD : POLLS_FOR_OTHER_THREADS;

	scan->undecided |= polls > 0 && polls < enough;
	/* One thread is enough to take the signal. After a failure, try again only now and then. */
	if (polls == 0 || polls % enough != 0 || process->interrupted)
		return false;
	process->interrupted = true;
	return set_sigpending(call) || is_first_choice;
}

bool signal_is_waiting(const struct call *call, struct signal_watch *watch,
		       struct signal_scan *scan)
{
	struct status status;

	if (!read_status((pid_t)call->request.pid, &status))
		return false;
	watch->interruptible |= status.state == 'S';
	if (status.state != 'D')
		return false;
	if (watch->interruptible || (status.own & ~status.blocked))
		return true;
	if (status.threads == 1)
		return (status.shared & ~status.blocked) != 0;
	return has_sigpending_among_threads(call, &status, watch, scan);
}

bool signal_may_restart(pid_t tid)
{
	struct status status;

	return !read_status(tid, &status) || (status.caught & ~status.blocked & ~RARELY_SENT);
}
