/* SPDX-License-Identifier: MIT */
/*
 * Linked into every program of a sanitizer build. It copies what a sanitizer prints into a file
 * that instruments.py reads. Workers and namespace helpers close their descriptors and change their
 * root and their ids, and helpers have no environment; a shared mapping outlasts all of that.
 */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define PATH "/run/lab/programs/sanitizer-reports"

static struct {
	_Atomic uint32_t written;
	char ring[1 << 20];
} *reports = MAP_FAILED;

__attribute__((constructor)) static void map_reports(void)
{
	int fd = open(PATH, O_RDWR | O_CLOEXEC);

	if (fd < 0) /* outside the lab, standard error will do */
		return;
	reports = mmap(NULL, sizeof(*reports), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	close(fd);
}

/*
 * In place of libc's. A namespace helper blocks every signal, and a blocked fault kills without a
 * report.
 */
int sigfillset(sigset_t *set)
{
	static const int faults[] = { SIGSEGV, SIGBUS, SIGFPE, SIGILL };

	sigemptyset(set);
	for (int number = 1; number < NSIG; number++)
		sigaddset(set, number);
	for (size_t i = 0; i < sizeof(faults) / sizeof(*faults); i++)
		sigdelset(set, faults[i]);
	return 0;
}

/* Some test programs are built without the sanitizers. */
int __lsan_do_recoverable_leak_check(void) __attribute__((weak));

static pid_t forked;

static void note_fork(void)
{
	forked = getpid();
}

__attribute__((constructor)) static void watch_forks(void)
{
	pthread_atfork(NULL, NULL, note_fork);
}

/*
 * In place of libc's, which looks for no leak. Workers and keepers are the forks that are not
 * dumpable; a namespace helper is a bare clone, and may have no /proc. A copy of the process does
 * the looking, with no descriptors, so that nobody waits for it to end or to free a port or a lock.
 */
void _exit(int status)
{
	if (__lsan_do_recoverable_leak_check && forked == getpid() && !prctl(PR_GET_DUMPABLE)) {
		syscall(SYS_close_range, 0, ~0U, 0);
		if (fork() == 0)
			__lsan_do_recoverable_leak_check();
	}
	for (;;)
		syscall(SYS_exit_group, status);
}

/* The sanitizers' runtime calls these. */

void __sanitizer_on_print(const char *text)
{
	for (; reports != MAP_FAILED && *text; text++)
		reports->ring[reports->written++ % sizeof(reports->ring)] = *text;
}

/*
 * The leak check makes a thread by clone(CLONE_FILES), which b4ns's filter reports. In a b4ns-run
 * that fails before it has a worker, that call would wait for ever.
 */
int __lsan_is_turned_off(void)
{
	return prctl(PR_GET_SECCOMP) > 0 && prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) > 0;
}

/*
 * A worker resets every signal. With 2, the sanitizer's handler stays all the same. The check of
 * strstr measures the whole text each time, so a large epoll set's fdinfo would take minutes.
 */
const char *__asan_default_options(void)
{
	return "handle_segv=2:handle_sigbus=2:handle_sigfpe=2:handle_sigill=2:handle_abort=2:"
	       "detect_stack_use_after_return=1:allocator_may_return_null=1:intercept_strstr=0";
}

const char *__ubsan_default_options(void)
{
	return "print_stacktrace=1";
}
