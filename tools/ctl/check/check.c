/* SPDX-License-Identifier: MIT */
/*
 * b4nsctl check: tries each thing that b4ns needs. A trial may confine its
 * process for good, or be killed by a sandbox, so each gets a child.
 */
#include <fcntl.h>
#include <linux/kcmp.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "cli/helper_programs.h"
#include "cli/log.h"
#include "cli/namespaces.h"
#include "ctl.h"
#include "peers/token.h"
#include "status/diag.h"
#include "worker/status.h"

/* The headers may be older than the kernel. */
#define BUF_LOCK 72
#define WAIT_KILLABLE_RECV (1UL << 5)
#define NOTIF_SET_FLAGS SECCOMP_IOW(4, __u64)
#define SYNC_WAKE_UP 1UL
#define THREAD_PIDFD O_EXCL

#define LOW_PORT 80
#define WORKER_DESCRIPTORS 56 /* with no published port */

static const struct program program = {
	.name = "b4nsctl",
	.usage = "check\n"
		 "Try each thing that b4ns needs of this machine, and say what to change.\n",
	.examples = "  b4nsctl check | grep -v ^ok\n",
};

struct check {
	const char *name;
	/* Returns a negative errno on failure. A note takes the place of the advice. */
	int (*try)(const struct check *check, struct b4ns_error *note);
	const char *advice;
	bool required;
	unsigned major, minor; /* of a runtime: the first that hands a listener over */
};

#define TRIAL(name)                                                                                \
	static int name(const struct check *check __attribute__((unused)),                         \
			struct b4ns_error *note __attribute__((unused)))

TRIAL(try_kernel)
{
	return b4ns_check_kernel(note);
}

TRIAL(try_namespaces)
{
	return namespaces_create(note);
}

/* Returns the notify descriptor. No trial makes a trapped call afterwards. */
TRIAL(try_listener)
{
	unsigned traps = B4NS_TRAP_CORE;

	return b4ns_filter_install(&traps, note);
}

static int not_tried(struct b4ns_error *note, const char *lacking)
{
	return describe_failure(note, -ECANCELED, "not tried: it needs the %s above", lacking);
}

/* As a worker does, takes a descriptor from a process in a user namespace that it owns. */
TRIAL(try_ptrace)
{
	pid_t child = or_errno(fork());
	int status;

	if (child == 0)
		_exit(namespaces_create(note) < 0 || raise(SIGSTOP));
	if (child < 0)
		return child;
	if (waitpid(child, &status, WUNTRACED) < 0 || !WIFSTOPPED(status))
		return not_tried(note, "user namespaces");

	cleanup_close int pidfd = or_errno(syscall(SYS_pidfd_open, child, 0));
	int r = pidfd < 0 ? pidfd : or_errno(syscall(SYS_pidfd_getfd, pidfd, STDOUT_FILENO, 0));

	kill(child, SIGKILL);
	waitpid(child, NULL, 0);
	return r == -ENOSYS ? not_tried(note, "kernel") : r;
}

TRIAL(try_descriptors)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) < 0)
		return -errno;
	return limit.rlim_max < WORKER_DESCRIPTORS ? -EMFILE : 0;
}

/* With b4nsctl and this trial, they stand for a command, its keeper, its worker and a namespace
 * helper. */
TRIAL(try_processes)
{
	pid_t children[2];
	int r = 0;

	/* A process counts until it is reaped. */
	for (size_t i = 0; i < ARRAY_SIZE(children); i++) {
		children[i] = fork();
		if (children[i] == 0)
			_exit(0);
		if (children[i] < 0)
			r = -errno;
	}
	for (size_t i = 0; i < ARRAY_SIZE(children); i++)
		if (children[i] > 0)
			waitpid(children[i], NULL, 0);
	return r;
}

TRIAL(try_buf_lock)
{
	cleanup_close int sock = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
	int locks;

	return or_errno(
		getsockopt(sock, SOL_SOCKET, BUF_LOCK, &locks, &(socklen_t){ sizeof(locks) }));
}

/* The kernel checks the flags before it reads the program, of which there is none. */
TRIAL(try_wait_killable)
{
	int r = or_errno(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
				 SECCOMP_FILTER_FLAG_NEW_LISTENER | WAIT_KILLABLE_RECV, NULL));

	if (r == -EBUSY)
		return not_tried(note, "seccomp listener");
	return r == -EFAULT ? 0 : r;
}

TRIAL(try_sync_wake_up)
{
	cleanup_close int notify = try_listener(check, note);

	if (notify < 0)
		return not_tried(note, "seccomp listener");
	return or_errno(ioctl(notify, NOTIF_SET_FLAGS, SYNC_WAKE_UP));
}

TRIAL(try_thread_pidfd)
{
	return or_errno(syscall(SYS_pidfd_open, getpid(), THREAD_PIDFD));
}

TRIAL(try_process_vm)
{
	char byte = 0;
	const struct iovec one = { &byte, 1 };

	return or_errno(process_vm_readv(getpid(), &one, 1, &one, 1, 0));
}

TRIAL(try_kcmp)
{
	return or_errno(syscall(SYS_kcmp, getpid(), getpid(), KCMP_VM, 0, 0));
}

TRIAL(try_sock_diag)
{
	static struct diag diag;

	return diag_add_own(&diag);
}

/* The kernel checks the privilege before it looks for a clash. Nothing listens. */
TRIAL(try_low_port)
{
	const struct sockaddr_in address = { AF_INET, htons(LOW_PORT) };
	cleanup_close int sock = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

	setsockopt(sock, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int));

	int r = or_errno(bind(sock, (const struct sockaddr *)&address, sizeof(address)));

	return r == -EADDRINUSE ? 0 : r;
}

/* Writes a file, as each keeper does. */
TRIAL(try_runtime_dir)
{
	struct b4ns_error error;
	cleanup_close int directory = runtime_dir_open(STATUS_DIR, &error);
	uint64_t token = 0;

	if (directory < 0 && !status_lacks_room(directory))
		return describe_failure(note, directory, "%s; %s", error.message, check->advice);
	signal(SIGXFSZ, SIG_IGN);
	status_raise_limit();

	cleanup_close int file = directory < 0 ? directory : token_acquire(directory, &token);
	const struct status_head unfinished = { 0 };
	int r = file < 0 ? file : or_errno(write(file, &unfinished, sizeof(unfinished)));

	if (file >= 0)
		token_remove_files(directory, token);
	if (status_lacks_room(r))
		return describe_failure(note, r, "%m: no container can start (%s)",
					r == -EFBIG ? "raise ulimit -f" : "make room there");
	return r;
}

TRIAL(try_helper)
{
	cleanup_free char *path = helper_find(check->name);

	if (!path)
		return describe_failure(note, -ENOENT, "missing, so %s (install it in %s)",
					check->advice, B4NS_HELPER_DIR);

	cleanup_close int null = open("/dev/null", O_RDWR | O_CLOEXEC);
	pid_t child = helper_start((const char *[]){ path, "--version", NULL }, null, null);
	int status;

	if (child > 0 && waitpid(child, &status, 0) > 0 && status == 0)
		return 0;
	return describe_failure(note, -ENOEXEC, "does not run, so %s (install it again)",
				check->advice);
}

/* Only a container could try a runtime's hand-over, so this goes by what it says of itself. */
TRIAL(try_runtime)
{
	char command[64], text[4096] = "", *rest;

	snprintf(command, sizeof(command), "%s --version 2>/dev/null", check->name);

	FILE *output = popen(command, "re"); /* NOLINT(cert-env33-c): the name is a constant */

	if (!output)
		return -errno;
	text[fread(text, 1, sizeof(text) - 1, output)] = '\0';
	if (pclose(output) != 0)
		return describe_failure(note, -ENOENT,
					"not on PATH, or does not run (install it, "
					"unless you use another runtime)");

	unsigned long major = strtoul(text + strcspn(text, "0123456789\n"), &rest, 10);

	if (*rest != '.')
		return describe_failure(note, -EINVAL,
					"gives no version (b4ns needs %u.%u or later)",
					check->major, check->minor);

	unsigned long minor = strtoul(rest + 1, NULL, 10);

	if (major < check->major || (major == check->major && minor < check->minor))
		return describe_failure(
			note, -ENOTSUP,
			"%lu.%lu cannot hand over a listener (install %u.%u or later)", major,
			minor, check->major, check->minor);
	if (!strstr(text, "+SECCOMP") && !strstr(text, "\nlibseccomp: "))
		return describe_failure(note, -ENOTSUP,
					"built without seccomp (install a build that has it)");
	return describe_failure(note, 0, "version %lu.%lu", major, minor);
}

static const struct check checks[] = {
	{ "kernel", try_kernel, .required = true },
	{ "user namespaces", try_namespaces, .required = true },
	{ "seccomp listener", try_listener, .required = true },
	{ "ptrace access", try_ptrace,
	  "a worker cannot reach a container's sockets (set the sysctl kernel.yama.ptrace_scope "
	  "to 2 or less, which from 3 takes a reboot; SELinux or AppArmor can forbid it too)",
	  .required = true },
	{ "ulimit -n", try_descriptors, "a worker needs 56 descriptors (raise the hard limit)",
	  .required = true },
	{ "ulimit -u", try_processes,
	  "a container needs three processes beside its own (raise the limit, or the cgroup's "
	  "pids.max)",
	  .required = true },
	{ "SO_BUF_LOCK", try_buf_lock,
	  "some buffer sizes are not carried to a host socket (use Linux 5.15)" },
	{ "killable waits", try_wait_killable,
	  "signals interrupt more of b4ns-run's trapped calls (use Linux 5.19)" },
	{ "direct wake-ups", try_sync_wake_up, "each trapped call is slower (use Linux 6.6)" },
	{ "thread pidfds", try_thread_pidfd,
	  "socket calls fail in a process whose first thread has exited (use Linux 6.9)" },
	{ "process_vm_readv", try_process_vm,
	  "workers go through /proc and b4ns-memopen (use CONFIG_CROSS_MEMORY_ATTACH)" },
	{ "kcmp", try_kcmp,
	  "switching a socket that is in an epoll set is slower (use CONFIG_KCMP)" },
	{ "sock_diag", try_sock_diag,
	  "b4nsctl status cannot list sockets (load tcp_diag, udp_diag and unix_diag)" },
	{ "low ports", try_low_port,
	  "port 80 of the host cannot be published (set the sysctl "
	  "net.ipv4.ip_unprivileged_port_start=80)" },
	{ "XDG_RUNTIME_DIR", try_runtime_dir,
	  "b4nsctl status, shortcuts and the default sockets need it" },
	{ "b4ns-dns", try_helper, "names do not resolve in an OCI container without a network" },
	{ "b4ns-network", try_helper,
	  "a container with a network of its own is not switched, and is refused if it has rules" },
	{ "b4ns-memopen", try_helper, "a non-root container user needs process_vm_readv" },
	{ "b4ns-probe", try_helper, "neighbours cannot reach a published port" },
	{ "b4ns-etcd", try_helper, "--multinode does not work" },
	{ "crun", try_runtime, .major = 0, .minor = 19 },
	{ "runc", try_runtime, .major = 1, .minor = 1 },
};

/* note is shared with the child, which exits with the errno. */
static int try_in_child(const struct check *check, struct b4ns_error *note)
{
	int status;

	note->message[0] = '\0';

	pid_t child = fork();

	if (child == 0) {
		int r = check->try(check, note);

		_exit(r < 0 ? -r : 0);
	}
	if (child < 0 || waitpid(child, &status, 0) < 0)
		return describe_failure(note, -errno, "not tried: cannot start a process: %m");
	if (WIFSIGNALED(status))
		return describe_failure(note, -EINTR,
					"the trial was killed: %s (start outside this sandbox)",
					strsignal(WTERMSIG(status)));
	return -WEXITSTATUS(status);
}

/* Returns whether the outcome stops b4ns. */
static bool run_check(const struct check *check, struct b4ns_error *note)
{
	int r = try_in_child(check, note);
	bool stops = r < 0 && (check->required || status_lacks_room(r));
	const char *failure = stops ? "FAIL" : "warn";

	if (r < 0 && !note->message[0])
		describe_failure(note, r, "%m: %s", check->advice ?: "it could not be tried");
	printf("%-5s %s%s%s\n", r < 0 ? failure : "ok", check->name, note->message[0] ? ": " : "",
	       note->message);
	return stops;
}

int check_main(char **argv)
{
	if (*flags_parse(&program, argv, NULL))
		flags_usage_error(&program, "check takes no operand");

	struct b4ns_error *note = mmap(NULL, sizeof(*note), PROT_READ | PROT_WRITE,
				       MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	bool stopped = false;

	if (note == MAP_FAILED)
		exit_if_null(NULL);
	signal(SIGCHLD, SIG_DFL); /* if inherited as ignored, no child could be waited for */
	for (size_t i = 0; i < ARRAY_SIZE(checks); i++)
		stopped |= run_check(&checks[i], note);
	puts(stopped ? "b4ns cannot run here." : "b4ns can run here.");
	if (geteuid() == 0)
		puts("That holds for root: check again as the user who runs the containers.");
	return report_flush() < 0 || stopped ? EXIT_FAILURE : EXIT_SUCCESS;
}
