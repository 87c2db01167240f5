/* SPDX-License-Identifier: MIT */
/* posix_spawn, clone and waitpid. */
#include "child.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>

#include "cleanup.h"
#include "file.h"

/* As posix_spawn's own functions, the static ones here return 0 or a positive errno. */
static int redirect(posix_spawn_file_actions_t *actions, struct child_stdio stdio)
{
	const int sources[] = { stdio.input, stdio.output, stdio.error };

	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
		int error = 0;

		if (sources[fd] == CHILD_DEV_NULL)
			error = posix_spawn_file_actions_addopen(actions, fd, "/dev/null", O_RDWR,
								 0);
		else if (sources[fd] != CHILD_INHERIT)
			error = posix_spawn_file_actions_adddup2(actions, sources[fd], fd);
		if (error)
			return error;
	}
	return 0;
}

static int spawn(pid_t *pid, const char *file, char *const *argv,
		 const posix_spawn_file_actions_t *actions, unsigned flags)
{
	char *const no_variables[] = { NULL };
	char *const *envp = flags & CHILD_NO_ENVIRONMENT ? no_variables : environ;
	posix_spawnattr_t attributes;
	int error = posix_spawnattr_init(&attributes);

	if (error)
		return error;
	if (flags & CHILD_NEW_SESSION) {
		sigset_t none;

		sigemptyset(&none);
		posix_spawnattr_setsigmask(&attributes, &none);
		posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSID);
	}
	if (flags & CHILD_SEARCH_PATH)
		error = posix_spawnp(pid, file, actions, &attributes, argv, envp);
	else
		error = posix_spawn(pid, file, actions, &attributes, argv, envp);
	posix_spawnattr_destroy(&attributes);
	return error;
}

pid_t child_spawn_file(const char *file, const char *const *argv, struct child_stdio stdio,
		       unsigned flags)
{
	posix_spawn_file_actions_t actions;
	pid_t pid = 0;
	int error = posix_spawn_file_actions_init(&actions);

	if (error)
		return -error;
	error = redirect(&actions, stdio);
	if (!error)
		error = spawn(&pid, file, (char *const *)argv, &actions, flags);
	posix_spawn_file_actions_destroy(&actions);
	return error ? -error : pid;
}

pid_t child_spawn(const char *const *argv, struct child_stdio stdio, unsigned flags)
{
	return child_spawn_file(argv[0], argv, stdio, flags);
}

int child_wait(pid_t pid)
{
	int status = 0;

	/* waitpid would take a failed spawn's negative errno for a process group. */
	if (pid <= 0)
		return pid < 0 ? pid : -ECHILD;
	return TEMP_FAILURE_RETRY(waitpid(pid, &status, __WALL)) < 0 ? -errno : status;
}

int child_run_in_our_memory(int (*function)(void *data), void *data)
{
	_Alignas(16) char stack[32 * 1024];
	sigset_t all, before;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);

	int child = or_errno(clone(function, stack + sizeof(stack), CLONE_VM | CLONE_VFORK, data));

	if (child > 0)
		child_wait(child);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return child < 0 ? child : 0;
}

int child_capture(const char *const *argv, unsigned flags, size_t limit, char **output)
{
	cleanup_free char *text = NULL;
	int ends[2];

	if (pipe2(ends, O_CLOEXEC) < 0)
		return -errno;

	const struct child_stdio stdio = {
		.input = CHILD_DEV_NULL,
		.output = ends[1],
		.error = CHILD_DEV_NULL,
	};
	pid_t pid = child_spawn(argv, stdio, flags);

	close(ends[1]);

	int length = file_read(ends[0], limit, &text);

	/* First, so that a program with more to print gets EPIPE and does not block. */
	close(ends[0]);

	int status = child_wait(pid);

	if (status < 0)
		return status;
	if (length < 0)
		return length;
	*output = take_pointer(text);
	return status;
}
