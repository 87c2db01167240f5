/* SPDX-License-Identifier: MIT */
/*
 * syscall_agent REPLY_FIFO [--unshare]
 *
 * Makes the system calls that it reads on standard input and writes back their
 * results, so that a test can act from inside a container and look at the host
 * between two calls. syscall_agent.py is the other end. Pointer arguments point into
 * the arena, which a test fills and reads with calls to read and write.
 */
#include <err.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/sched.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>

#include "base/cleanup.h"

/* Low enough for the i386 entry, and shared so that a forked racer can write to it. */
#define ARENA ((void *)0x10000000)
#define ARENA_SIZE (1 << 20)

enum entry {
	ENTRY_NATIVE,
	ENTRY_I386,
	ENTRY_WATCHED
};
enum racer_kind {
	RACER_NONE,
	RACER_THREAD,
	RACER_CLONE,
	RACER_CLONE3,
	RACER_FORK
};

/* A task that changes a call's arguments back and forth, starting with the first values. */
struct racer {
	uint64_t kind;
	uint64_t address, words[2]; /* eight bytes of the arena, unless 0 */
	uint64_t number, fds[2];    /* a descriptor, unless 0 */
	uint64_t flips;		    /* the racer exits after so many */
	uint64_t pause_ns;
};

struct request {
	uint64_t entry, number, args[6];
	struct racer racer;
};

struct reply {
	int64_t racer_error, result;
};

static atomic_bool *call_over;
static int racer_ready;

static long call_native(const struct request *request)
{
	const uint64_t *a = request->args;
	long result = syscall((long)request->number, a[0], a[1], a[2], a[3], a[4], a[5]);

	return result < 0 ? -errno : result;
}

static long call_i386(const struct request *request)
{
	long result = -ENOSYS;
#ifdef __x86_64__
	const uint64_t *a = request->args;

	/* The sixth argument goes in rbp, which no constraint can name. */
	__asm__ volatile("xchg %[last], %%rbp; int $0x80; xchg %[last], %%rbp"
			 : "=a"(result)
			 : "0"(request->number), "b"(a[0]), "c"(a[1]), "d"(a[2]), "S"(a[3]),
			   "D"(a[4]), [last] "r"(a[5])
			 : "r8", "r9", "r10", "r11", "memory");
#else
	(void)request;
#endif
	return (int)result;
}

/*
 * Whether the call passes every filter, even if the kernel then has no such
 * call. Of all verdicts but a pass, SECCOMP_RET_TRACE is the weakest, so a
 * tracer hears only of calls to which no other filter objects.
 */
static long call_watched(const struct request *request)
{
	struct sock_filter trace = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRACE);
	struct sock_fprog program = { .len = 1, .filter = &trace };
	pid_t child = fork();
	int status = 0;

	if (child == 0) {
		if (ptrace(PTRACE_TRACEME, 0, 0, 0) || raise(SIGSTOP) ||
		    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
		    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program))
			err(1, "cannot be traced");
		call_native(request);
		/* Any further call would be traced too. */
		__builtin_trap();
	}
	if (child < 0 || waitpid(child, &status, 0) < 0 ||
	    ptrace(PTRACE_SETOPTIONS, child, 0, PTRACE_O_TRACESECCOMP) ||
	    ptrace(PTRACE_CONT, child, 0, 0) || waitpid(child, &status, 0) < 0)
		err(1, "cannot trace");
	if (WIFSTOPPED(status)) {
		kill(child, SIGKILL);
		waitpid(child, NULL, 0);
	} else if (WIFEXITED(status)) {
		errx(1, "the traced child gave up");
	}
	return status >> 16 == PTRACE_EVENT_SECCOMP;
}

static long (*const entries[])(const struct request *) = {
	[ENTRY_NATIVE] = call_native,
	[ENTRY_I386] = call_i386,
	[ENTRY_WATCHED] = call_watched,
};

static void flip(const struct racer *racer, uint64_t iteration)
{
	if (racer->address)
		*(volatile uint64_t *)(uintptr_t)racer->address = racer->words[iteration % 2];
	if (racer->number)
		dup2((int)racer->fds[iteration % 2], (int)racer->number);
}

static void *run_racer(void *data)
{
	const struct racer *racer = data;
	const struct timespec pause = { .tv_nsec = (long)racer->pause_ns };

	flip(racer, 0);
	eventfd_write(racer_ready, 1);
	for (uint64_t iteration = 1; iteration <= racer->flips && !*call_over; iteration++) {
		/* A sleeper's wake-up lets it in even where it has no CPU to itself. */
		if (racer->pause_ns)
			nanosleep(&pause, NULL);
		flip(racer, iteration);
	}
	return NULL;
}

/* Returns the racer's pid, 0 for a thread, or a negative errno. */
static int start_racer(struct racer *racer, pthread_t *thread)
{
	struct clone_args args = { .flags = CLONE_FILES, .exit_signal = SIGCHLD };
	long pid;

	if (racer->kind == RACER_THREAD)
		return -pthread_create(thread, NULL, run_racer, racer);
	if (racer->kind == RACER_CLONE)
		pid = syscall(SYS_clone, CLONE_FILES | SIGCHLD, 0, 0, 0, 0);
	else if (racer->kind == RACER_CLONE3)
		pid = syscall(SYS_clone3, &args, sizeof(args));
	else
		pid = fork();
	if (pid == 0) {
		run_racer(racer);
		_exit(0);
	}
	return or_errno(pid);
}

/*
 * The worker makes a trapped dup2 itself, which would leave no race to test. One from a number of
 * 10 or more onto a number below 10 is not trapped.
 */
static int copy_to_untrapped_number(const struct racer *racer, size_t index)
{
	if (!racer->number)
		return -1;

	int copy = fcntl((int)racer->fds[index], F_DUPFD, 10);
	if (copy < 0)
		err(1, "cannot copy the racer's descriptor");
	return copy;
}

static struct reply serve(struct request *request)
{
	struct reply reply = { 0 };
	pthread_t thread = { 0 };
	eventfd_t count;
	int pid;

	if (request->racer.kind == RACER_NONE)
		return (struct reply){ .result = entries[request->entry](request) };

	cleanup_close int first = copy_to_untrapped_number(&request->racer, 0);
	cleanup_close int second = copy_to_untrapped_number(&request->racer, 1);

	request->racer.fds[0] = first;
	request->racer.fds[1] = second;
	*call_over = false;
	pid = start_racer(&request->racer, &thread);
	if (pid < 0)
		return (struct reply){ .racer_error = -pid };
	eventfd_read(racer_ready, &count);
	reply.result = entries[request->entry](request);
	*call_over = true;
	if (pid > 0)
		waitpid(pid, NULL, 0);
	else
		pthread_join(thread, NULL);
	return reply;
}

int main(int argc, char **argv)
{
	const int access = PROT_READ | PROT_WRITE, shared = MAP_SHARED | MAP_ANONYMOUS;
	struct request request;

	if (argc > 2 && strcmp(argv[2], "--unshare") == 0 && unshare(CLONE_NEWUSER | CLONE_NEWNET))
		err(1, "cannot unshare");
	if (argc < 2 || !freopen(argv[1], "w", stdout))
		err(1, "cannot open the reply FIFO");

	call_over = mmap(NULL, sizeof(*call_over), access, shared, -1, 0);
	racer_ready = eventfd(0, 0);
	if (call_over == MAP_FAILED || racer_ready < 0 || prctl(PR_SET_TIMERSLACK, 1) ||
	    mmap(ARENA, ARENA_SIZE, access, shared | MAP_FIXED_NOREPLACE, -1, 0) != ARENA)
		err(1, "cannot start");

	while (read(STDIN_FILENO, &request, sizeof(request)) == sizeof(request)) {
		struct reply reply = serve(&request);

		if (write(STDOUT_FILENO, &reply, sizeof(reply)) != sizeof(reply))
			err(1, "cannot reply");
	}
	return 0;
}
