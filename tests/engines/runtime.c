/* SPDX-License-Identifier: MIT */
/*
 * runtime STEP...
 *
 * A runtime that does what its command line says, one step after another: see `steps`. A step that
 * fails prints the errno and the message, and exits with 125.
 */
#include <err.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <poll.h>
#include <sched.h>
#include <seccomp.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "b4ns.h"
#include "base/cleanup.h"

#define NOTIFY_FD 99 /* where a child leaves its notify descriptor for its parent */

static struct b4ns_error error;
static struct b4ns_policy *policy;
static struct b4ns_server *server;
static const char *options[16];
static size_t option_count;
static pid_t child;
static bool forbids_allocation;

#ifndef __has_feature
#define __has_feature(feature) 0 /* NOLINT(bugprone-reserved-identifier) */
#endif
#if defined(__GLIBC__) && !__has_feature(address_sanitizer)
/* NOLINTBEGIN(bugprone-reserved-identifier,readability-inconsistent-declaration-parameter-name) */
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *old, size_t size);

static void check_allocation(void)
{
	if (forbids_allocation)
		_exit(124);
}

void *malloc(size_t size)
{
	check_allocation();
	return __libc_malloc(size);
}

void *calloc(size_t count, size_t size)
{
	check_allocation();
	return __libc_calloc(count, size);
}

void *realloc(void *old, size_t size)
{
	check_allocation();
	return __libc_realloc(old, size);
}
/* NOLINTEND(bugprone-reserved-identifier,readability-inconsistent-declaration-parameter-name) */
#endif

static int write_file(const char *path, const char *text)
{
	cleanup_close int fd = open(path, O_WRONLY | O_CLOEXEC);

	return fd < 0 || write(fd, text, strlen(text)) < 0 ? -errno : 0;
}

/* ---- On the host ---- */

static int step_set(char **words)
{
	return b4ns_policy_set(policy, words[0], words[1], &error);
}

static int step_parse(char **words)
{
	return b4ns_policy_parse(policy, "text", words[0], strlen(words[0]), &error);
}

static int step_end_defaults(char **words)
{
	(void)words;
	b4ns_policy_end_defaults(policy);
	return 0;
}

static int step_reserve(char **words)
{
	(void)words;
	return b4ns_policy_reserve(policy, &error);
}

static int step_option(char **words)
{
	if (option_count + 1 == ARRAY_SIZE(options))
		return -E2BIG;
	options[option_count++] = words[0];
	return 0;
}

static int step_start(char **words)
{
	return b4ns_server_start(&server, policy, *words[0] ? words[0] : NULL, options, &error);
}

static int step_find(char **words)
{
	return b4ns_server_find(&server, words[0], &error);
}

static int step_from_fd(char **words)
{
	int copy = dup(b4ns_server_fd(server));

	(void)words;
	b4ns_server_free(take_pointer(server));
	return b4ns_server_from_fd(&server, copy, &error);
}

static int step_stop(char **words)
{
	(void)words;
	return b4ns_server_stop(server);
}

/* Waits for at most so many milliseconds, and says whether the server has ended. */
static int step_poll(char **words)
{
	struct pollfd end = { .fd = b4ns_server_fd(server), .events = POLLIN };
	int ready = poll(&end, 1, (int)strtol(words[0], NULL, 10));

	return or_errno(dprintf(STDOUT_FILENO, "%s\n", ready > 0 ? "ended" : "running"));
}

static int step_free(char **words)
{
	(void)words;
	b4ns_server_free(take_pointer(server));
	return 0;
}

static int step_cd(char **words)
{
	return or_errno(chdir(words[0]));
}

/* Prints its word, and waits for a line. */
static int step_pause(char **words)
{
	char byte = 0;

	dprintf(STDOUT_FILENO, "%s\n", words[0]);
	while (byte != '\n' && read(STDIN_FILENO, &byte, 1) == 1)
		continue;
	return 0;
}

static int step_children(char **words)
{
	(void)words;
	return or_errno(dprintf(STDOUT_FILENO, "%s\n",
				waitpid(-1, NULL, WNOHANG | __WALL) < 0 ? "no child" : "a child"));
}

/* ---- In the child ---- */

static int step_unshare(char **words)
{
	char uid_map[32], gid_map[32];
	int flags = (strstr(words[0], "user") ? CLONE_NEWUSER : 0) |
		    (strstr(words[0], "net") ? CLONE_NEWNET : 0) |
		    (strstr(words[0], "pid") ? CLONE_NEWPID : 0);

	snprintf(uid_map, sizeof(uid_map), "%u %u 1", geteuid(), geteuid());
	snprintf(gid_map, sizeof(gid_map), "%u %u 1", getegid(), getegid());
	if (unshare(flags) < 0)
		return -errno;
	if (!(flags & CLONE_NEWUSER))
		return 0;
	if (write_file("/proc/self/setgroups", "deny") < 0 ||
	    write_file("/proc/self/gid_map", gid_map) < 0)
		return -errno;
	return write_file("/proc/self/uid_map", uid_map);
}

static int step_setns(char **words)
{
	cleanup_close int process = (int)syscall(SYS_pidfd_open, strtol(words[0], NULL, 10), 0);

	return or_errno(setns(process, CLONE_NEWUSER | CLONE_NEWNET));
}

static int step_chroot(char **words)
{
	return or_errno(chroot(words[0]));
}

static int step_undumpable(char **words)
{
	(void)words;
	return or_errno(prctl(PR_SET_DUMPABLE, 0, 0, 0, 0));
}

static int step_drop_bounding(char **words)
{
	return or_errno(prctl(PR_CAPBSET_DROP, strtol(words[0], NULL, 10), 0, 0, 0));
}

/* The shape of an OCI profile: it denies by default, and allows all calls but the one named. */
static int step_own_filter(char **words)
{
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EDOM));
	int denied = seccomp_syscall_resolve_name(words[0]);

	for (int number = 0; number < 1024; number++)
		if (number != denied)
			seccomp_rule_add(filter, SCMP_ACT_ALLOW, number, 0);

	int r = seccomp_load(filter);

	seccomp_release(filter);
	return r;
}

static int step_forbid_allocation(char **words)
{
	(void)words;
	forbids_allocation = true;
	return 0;
}

static int step_enter(char **words)
{
	return b4ns_server_enter(server, (unsigned)strtoul(words[0], NULL, 0), &error);
}

static int step_install(char **words)
{
	unsigned traps = B4NS_TRAP_CORE;

	(void)words;
	return b4ns_filter_install(&traps, &error);
}

/* Loads the compiled filter, as a runtime with a loader of its own does. */
static int step_load(char **words)
{
	(void)words;

	int notify = (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
				  SECCOMP_FILTER_FLAG_NEW_LISTENER, b4ns_server_filter(server));

	/* dup2 would be trapped. */
	if (notify < 0 || fcntl(notify, F_DUPFD_CLOEXEC, NOTIFY_FD) != NOTIFY_FD)
		return -errno;
	return or_errno(close(notify));
}

/* Attaches the process with this pid, or ourselves, after its `load`. Clears these traps. */
static int step_attach(char **words)
{
	pid_t pid = *words[0] ? (pid_t)strtol(words[0], NULL, 10) : getpid();
	unsigned without = B4NS_TRAP_KILLABLE | (unsigned)strtoul(words[1], NULL, 0);
	cleanup_close int process = (int)syscall(SYS_pidfd_open, pid, 0);
	cleanup_close int notify = or_errno(syscall(SYS_pidfd_getfd, process, NOTIFY_FD, 0));

	if (notify < 0)
		return notify;
	return b4ns_server_attach(server, notify, b4ns_server_traps(server) & ~without, pid,
				  &error);
}

static int step_attach_stdin(char **words)
{
	(void)words;
	return b4ns_server_attach(server, STDIN_FILENO, b4ns_server_traps(server), 0, &error);
}

/* The child takes the steps up to "parent", and the parent those after that. */
static int step_fork(char **words)
{
	(void)words;
	child = fork();
	return or_errno(child);
}

static int step_suspend(char **words)
{
	(void)words;
	return or_errno(raise(SIGSTOP));
}

/* Once the child has suspended itself. */
static int step_attach_child(char **words)
{
	char pid[16];

	(void)words;
	snprintf(pid, sizeof(pid), "%d", child);
	if (waitpid(child, NULL, WUNTRACED) < 0)
		return -errno;

	int r = step_attach((char *[]){ pid, "0" });

	kill(child, r < 0 ? SIGKILL : SIGCONT);
	return r;
}

static int step_wait(char **words)
{
	int status;

	(void)words;
	if (waitpid(child, &status, 0) < 0)
		return -errno;
	if (status != 0)
		exit(WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
	return 0;
}

/* Its one word is a program in Python. */
static int step_python(char **words)
{
	execl("/usr/bin/python3", "python3", "-uSc", words[0], NULL);
	return -errno;
}

static const struct step {
	const char *name;
	int words;
	int (*run)(char **words);
} steps[] = {
	{ "set", 2, step_set },
	{ "parse", 1, step_parse },
	{ "end-defaults", 0, step_end_defaults },
	{ "reserve", 0, step_reserve },
	{ "option", 1, step_option },
	{ "start", 1, step_start },
	{ "find", 1, step_find },
	{ "from-fd", 0, step_from_fd },
	{ "stop", 0, step_stop },
	{ "poll", 1, step_poll },
	{ "free", 0, step_free },
	{ "cd", 1, step_cd },
	{ "pause", 1, step_pause },
	{ "children", 0, step_children },
	{ "unshare", 1, step_unshare },
	{ "setns", 1, step_setns },
	{ "chroot", 1, step_chroot },
	{ "undumpable", 0, step_undumpable },
	{ "drop-bounding", 1, step_drop_bounding },
	{ "own-filter", 1, step_own_filter },
	{ "forbid-allocation", 0, step_forbid_allocation },
	{ "enter", 1, step_enter },
	{ "install", 0, step_install },
	{ "load", 0, step_load },
	{ "attach", 2, step_attach },
	{ "attach-stdin", 0, step_attach_stdin },
	{ "fork", 0, step_fork },
	{ "suspend", 0, step_suspend },
	{ "attach-child", 0, step_attach_child },
	{ "wait", 0, step_wait },
	{ "python", 1, step_python },
};

static const struct step *find_step(const char *name, int words_left)
{
	for (size_t i = 0; i < ARRAY_SIZE(steps); i++)
		if (strcmp(steps[i].name, name) == 0 && steps[i].words <= words_left)
			return &steps[i];
	errx(2, "no such step, or too few words for it: %s", name);
}

int main(int argc, char **argv)
{
	if (b4ns_policy_new(&policy) < 0)
		errx(125, "out of memory");
	for (int at = 1; at < argc; at++) {
		if (strcmp(argv[at], "parent") == 0)
			_exit(EXIT_SUCCESS);

		const struct step *step = find_step(argv[at], argc - at - 1);
		int r = step->run(argv + at + 1);

		if (r < 0) {
			forbids_allocation = false;
			dprintf(STDERR_FILENO, "%s failed with %d: %s\n", step->name, -r,
				error.message);
			_exit(125);
		}
		at += step->words;
		while (step->run == step_fork && child && at < argc &&
		       strcmp(argv[at], "parent") != 0)
			at++;
	}
	b4ns_server_free(server);
	b4ns_policy_free(policy);
	return 0;
}
