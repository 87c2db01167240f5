/* SPDX-License-Identifier: MIT */
/* Finding a program, and running it with a time limit. */
#include "command.h"

#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/child.h"
#include "base/cleanup.h"
#include "base/error.h"
#include "base/file.h"
#include "text.h"

#define OUTPUT_LIMIT (16 << 20)

bool command_is_executable(const char *path)
{
	struct stat st;

	return stat(path, &st) == 0 && S_ISREG(st.st_mode) && access(path, X_OK) == 0;
}

char *command_find(const char *name)
{
	cleanup_free char *list = text_copy(getenv("PATH") ?: "");

	for (char *directory, *rest = list; (directory = strsep(&rest, ":"));) {
		cleanup_free char *path = text_format("%s/%s", directory, name);

		if (*directory == '/' && command_is_executable(path))
			return take_pointer(path);
	}
	return NULL;
}

static int read_back(int file, char **text)
{
	return lseek(file, 0, SEEK_SET) < 0 ? -errno : file_read(file, OUTPUT_LIMIT, text);
}

static int wait_at_most(pid_t pid, int seconds)
{
	cleanup_close int pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
	struct pollfd end = { .fd = pidfd, .events = POLLIN };

	if (pidfd < 0 || poll(&end, 1, seconds * 1000) != 0)
		return child_wait(pid);
	kill(pid, SIGKILL);
	child_wait(pid);
	return -ETIMEDOUT;
}

static int describe_failure(const char *program, int messages, struct b4ns_error *error)
{
	cleanup_free char *text = NULL;
	const char *last = "no message";

	if (read_back(messages, &text) > 0)
		for (char *line, *rest = text; (line = strtok_r(rest, "\r\n", &rest));)
			last = line;
	return error_set(error, -EIO, "%s failed: %s", basename(program), last);
}

int command_run(const char *const *argv, int seconds, char **output, struct b4ns_error *error)
{
	/* Files, since a pipe would stay open in a daemon that the program leaves. */
	cleanup_close int printed = memfd_create("output", MFD_CLOEXEC);
	cleanup_close int messages = memfd_create("messages", MFD_CLOEXEC);
	const struct child_stdio stdio = {
		.input = CHILD_DEV_NULL,
		.output = printed,
		.error = messages,
	};

	/* If our parent left SIGCHLD ignored, the wait would fail with ECHILD. */
	signal(SIGCHLD, SIG_DFL);

	pid_t pid = printed < 0 || messages < 0 ? -errno : child_spawn(argv, stdio, 0);
	int status = pid < 0 ? pid : wait_at_most(pid, seconds);

	if (status > 0)
		return describe_failure(argv[0], messages, error);
	if (status == -ETIMEDOUT)
		return error_set(error, status, "%s did not end within %d s", argv[0], seconds);

	int r = status < 0 ? status : read_back(printed, output);

	return r < 0 ? error_set(error, r, "cannot run %s: %m", argv[0]) : 0;
}
