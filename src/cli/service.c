/* SPDX-License-Identifier: MIT */
/* Signals and the pid file of a daemon. */
#include "service.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/signalfd.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "log.h"

int service_catch_signals(void)
{
	static const int caught[] = { SIGTERM, SIGINT, SIGHUP, SIGCHLD };
	sigset_t set;

	sigemptyset(&set);
	for (size_t i = 0; i < ARRAY_SIZE(caught); i++)
		sigaddset(&set, caught[i]);
	sigprocmask(SIG_BLOCK, &set, NULL);
	signal(SIGCHLD, SIG_DFL); /* if inherited as ignored, it would never be sent */
	signal(SIGPIPE, SIG_IGN);

	int fd = signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);

	return fd < 0 ? log_failure(-errno, "cannot catch signals: %m") : fd;
}

int pid_file_write(const char *path)
{
	cleanup_close int fd =
		open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);

	if (fd < 0 || dprintf(fd, "%d", getpid()) < 0)
		return log_failure(-errno, "cannot write the pid file %s: %m", path);
	return 0;
}

pid_t pid_file_read(const char *path)
{
	char text[16];

	file_read_head(AT_FDCWD, path, text, sizeof(text));
	return (pid_t)strtol(text, NULL, 10);
}

void pid_file_remove(const char *path, pid_t pid)
{
	if (pid > 0 && pid_file_read(path) == pid)
		unlink(path);
}
