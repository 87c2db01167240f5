/* SPDX-License-Identifier: MIT */
/*
 * Running rootlessport. The first is the very process that Podman has started.
 *
 * It exits, and removes its files, when a read of its exit pipe ends or fails. Each one reads
 * Podman's pipe, so it lasts as long as conmon does, whatever becomes of us. But it reads through
 * an open file description that we have made. To stop it, we set O_NONBLOCK there, and wake it with
 * a byte: its next read fails.
 */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>

#include "base/child.h"
#include "base/error.h"
#include "base/file.h"
#include "base/pidfd.h"
#include "cli/log.h"
#include "offer.h"
#include "rootlessport_config.h"

#define NAME "rootlessport"
#define CONFIG_BYTES (64 << 20)

struct rootlessport {
	struct forwarder forwarder; /* first, for the casts */
	const char *path;
	const char *text; /* Podman's configuration */
	struct rootlessport_config config;
	int exit_pipe;
};

/* A new open file description of the pipe. */
static int reopen(int pipe, int flags)
{
	char path[sizeof("/proc/self/fd/") + 12];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", pipe);
	return or_errno(open(path, flags | O_CLOEXEC));
}

/* Leaves the offset at 0. */
static bool fill(int file, const char *text, size_t length)
{
	return pwrite(file, text, length, 0) == (ssize_t)length;
}

/* fds are to become 0, 1, 2 and so on. */
static _Noreturn void execute(const char *path, int *fds, int count)
{
	sigset_t none;

	for (int i = 0; i < count; i++)
		fds[i] = fcntl(fds[i], F_DUPFD_CLOEXEC, count);
	for (int i = 0; i < count; i++)
		if (dup2(fds[i], i) < 0)
			_exit(EXIT_FAILURE);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	setpgid(0, 0);
	execl(path, NAME, NULL);
	dprintf(STDOUT_FILENO, "cannot run %s: %m", path);
	_exit(EXIT_FAILURE);
}

/* Its standard output, which is for errors, goes to `output`. ready is consumed. */
static pid_t spawn(const struct rootlessport *self, const char *text, int output, int ready)
{
	cleanup_close int ready_end = ready;
	cleanup_close int input = memfd_create("config", MFD_CLOEXEC);
	cleanup_close int log = open("/dev/null", O_WRONLY | O_CLOEXEC);
	int fds[] = {
		[STDIN_FILENO] = input,
		[STDOUT_FILENO] = output,
		[STDERR_FILENO] = log,
		[ROOTLESSPORT_EXIT_FD] = self->exit_pipe,
		[ROOTLESSPORT_READY_FD] = ready_end,
	};

	if (input < 0 || log < 0 || !fill(input, text, strlen(text)) ||
	    fcntl(self->exit_pipe, F_SETFL, 0) < 0)
		return -errno;

	pid_t pid = or_errno(fork());

	if (pid == 0)
		execute(self->path, fds, ARRAY_SIZE(fds));
	return pid;
}

static int start(struct forwarder *forwarder, enum forwarder_ports ports, struct b4ns_error *error)
{
	const struct rootlessport *self = (struct rootlessport *)forwarder;
	const struct rootlessport_config *config = &self->config;

	if (ports == NO_TCP_PORTS && !config->mappings.has_udp && !config->on_bridge)
		return 0;

	cleanup_close int output = memfd_create("output", MFD_CLOEXEC);
	char message[400] = "";
	int ends[2];

	if (output < 0 || pipe2(ends, O_CLOEXEC) < 0)
		return error_set(error, -errno, "cannot start " NAME ": %m");

	cleanup_close int ready = ends[0];
	pid_t pid =
		spawn(self, ports == ALL_PORTS ? self->text : config->without_tcp, output, ends[1]);
	char byte;

	if (pid < 0)
		return error_set(error, pid, "cannot start " NAME ": %m");

	cleanup_close int process = process_open(pid);
	/* Its own child inherits the pipe, so the end of that may come late. */
	struct pollfd fds[] = { for_reading(ready), for_reading(process) };

	TEMP_FAILURE_RETRY(poll(fds, ARRAY_SIZE(fds), -1));
	if (fds[0].revents && read(ready, &byte, 1) == 1) {
		forwarder->process = take_fd(&process);
		return 0;
	}
	child_wait(pid);
	if (pread(output, message, sizeof(message) - 1, 0) <= 0)
		return error_set(error, -EIO, NAME " failed");
	return error_set(error, -EIO, NAME " failed: %s", message);
}

static void ask_to_exit(struct forwarder *forwarder)
{
	const struct rootlessport *self = (struct rootlessport *)forwarder;
	cleanup_close int writer = reopen(self->exit_pipe, O_WRONLY | O_NONBLOCK);

	if (fcntl(self->exit_pipe, F_SETFL, O_NONBLOCK) < 0 || write(writer, "", 1) < 0)
		process_signal(forwarder->process, SIGTERM);
}

static void leave_offer_behind(struct rootlessport *self)
{
	struct mappings *mappings = &self->config.mappings;
	cleanup_close int process = process_open(getpid());
	cleanup_close int exit_pipe =
		mappings->obstacle[0] ? -1 : reopen(ROOTLESSPORT_EXIT_FD, O_RDONLY);
	struct listen_socket listener;

	if (exit_pipe < 0 || dup2(exit_pipe, ROOTLESSPORT_EXIT_FD) < 0)
		mappings_object(mappings, NAME "'s exit pipe cannot be opened");
	mappings_await_free(mappings);
	if (process < 0 || !offer_listen(&listener, mappings->netns))
		return;
	self->forwarder.process = process;
	self->exit_pipe = exit_pipe;
	if (offer_fork(&listener, &self->forwarder, exit_pipe))
		offer_serve(&listener, &self->forwarder);
}

void rootlessport_stand_in(const char *path, const char *const *words)
{
	/* Before the input is read, which cannot be undone. */
	cleanup_close int copy = *words ? -1 : memfd_create("config", MFD_CLOEXEC);
	cleanup_free char *text = NULL;

	if (copy < 0)
		return;

	int length = file_read(STDIN_FILENO, CONFIG_BYTES, &text);

	if (length < 0 || !fill(copy, text, length) || dup2(copy, STDIN_FILENO) < 0) {
		/* Podman shows what is on standard output. */
		dup2(STDOUT_FILENO, STDERR_FILENO);
		log_failure(length < 0 ? length : -errno, "cannot pass on the configuration: %m");
		_exit(EXIT_FAILURE);
	}

	struct rootlessport self = {
		.forwarder = { .mappings = &self.config.mappings,
			       .start = start,
			       .ask_to_exit = ask_to_exit },
		.path = path,
		.text = text,
	};

	rootlessport_config_parse(&self.config, text);
	if (self.config.mappings.has_tcp)
		leave_offer_behind(&self);
	rootlessport_config_clear(&self.config);
}
