/* SPDX-License-Identifier: MIT */
/* Starts, watches and stops the supervisors. */
#include "children.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>

#include "base/child.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/error.h"
#include "cli/listen_socket.h"
#include "cli/log.h"
#include "cli/service.h"

#define TIMEOUT_SECONDS 10
/* The log escapes control characters, so these bytes can share a pipe with it. */
#define READY_BYTE '\1'
#define IDLE_BYTE '\2'

static struct child *find_by_id(const struct children *children, const char *id)
{
	for (size_t i = 0; i < children->count; i++)
		if (!strcmp(children->list[i]->spec.id, id))
			return children->list[i];
	return NULL;
}

static void remove_child(struct children *children, struct child *child)
{
	size_t i = 0;

	while (children->list[i] != child)
		i++;
	children->count--;
	for (; i < children->count; i++)
		children->list[i] = children->list[i + 1];
	spec_release(&child->spec);
	spec_release(&child->next_spec);
	close_fd(&child->output);
	free(child);
}

/* Moves a spec out of a variable. */
static struct spec take_spec(struct spec *spec)
{
	const struct spec taken = *spec;

	*spec = (struct spec){ 0 };
	return taken;
}

static void set_waiter(struct child *child, struct waiter waiter)
{
	child->waiter = waiter;
	child->deadline = now_ms() + TIMEOUT_SECONDS * 1000L;
}

static void wake_waiter(struct child *child, const char *failure)
{
	if (child->waiter.done)
		child->waiter.done(child->waiter.data, child, failure);
	child->waiter.done = NULL;
}

static const char **make_argv(const char *const *command, const cJSON *flags)
{
	static const char *const fd_flags[] = { "--exit-fd=0", "--ready-fd=1", "--idle-fd=1" };
	const cJSON *flag;
	size_t count = 0;

	while (command[count])
		count++;

	const char **argv =
		calloc(count + ARRAY_SIZE(fd_flags) + cJSON_GetArraySize(flags) + 1, sizeof(*argv));

	if (!argv)
		return NULL;
	memcpy(argv, command, count * sizeof(*argv));
	for (size_t i = 0; i < ARRAY_SIZE(fd_flags); i++)
		argv[count++] = fd_flags[i];
	cJSON_ArrayForEach (flag, flags)
		argv[count++] = flag->valuestring;
	return argv;
}

static int launch(const struct children *children, struct child *child, const cJSON *flags)
{
	cleanup_free const char **argv = make_argv(children->command, flags);
	int ends[2];

	if (!argv)
		return -ENOMEM;
	/* Non-blocking at both ends: a worker must drop a line rather than stall its container. */
	if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
		return -errno;

	cleanup_close int read_end = ends[0];
	cleanup_close int write_end = ends[1];
	const struct child_stdio stdio = {
		.input = children->exit_pipe[0],
		.output = write_end,
		.error = write_end,
	};

	child->pid = child_spawn(argv, stdio, CHILD_NEW_SESSION);
	if (child->pid < 0)
		return child->pid;
	child->output = take_fd(&read_end);
	return 0;
}

static int describe_busy(const struct child *child, struct b4ns_error *error)
{
	return error_set(error, -EBUSY, "the supervisor of %s is still %s", child->spec.id,
			 child->state == CHILD_STARTING ? "starting" : "stopping");
}

/* Stopping a dead one succeeds, since nerdctl skips the rest of its clean-up after a failure. */
static void stop_child(struct children *children, struct child *child)
{
	if (child->state == CHILD_DEAD) {
		wake_waiter(child, NULL);
		remove_child(children, child);
		return;
	}
	child->state = CHILD_STOPPING;
	kill(child->pid, SIGTERM);
}

/*
 * nerdctl posts at each start of a container, and may not have deleted the last one's spec.
 * An idle supervisor is replaced, so that a port that has been taken since fails the request.
 */
static void start_again(struct children *children, struct child *old, struct spec *spec,
			struct waiter waiter)
{
	if (!old->idle && cJSON_Compare(old->spec.json, spec->json, true)) {
		waiter.done(waiter.data, old, NULL);
		return;
	}
	old->next_spec = take_spec(spec);
	set_waiter(old, waiter);
	stop_child(children, old);
}

int children_start(struct children *children, struct spec *spec, struct waiter waiter,
		   struct b4ns_error *error)
{
	struct child *old = find_by_id(children, spec->id);

	if (old && old->state == CHILD_RUNNING) {
		start_again(children, old, spec, waiter);
		return 0;
	}
	if (old && old->state != CHILD_DEAD)
		return describe_busy(old, error);
	if (!old && children->count == CHILDREN_MAX)
		return error_set(error, -ENOSPC, "there are %d specs already (delete one first)",
				 CHILDREN_MAX);

	cleanup_free struct child *child = calloc(1, sizeof(*child));
	int r = child ? launch(children, child, spec->flags) : -ENOMEM;

	if (r < 0)
		return error_set(error, r, "cannot run %s: %m", children->command[0]);
	if (old)
		remove_child(children, old);
	child->spec = take_spec(spec);
	set_waiter(child, waiter);
	children->list[children->count++] = take_pointer(child);
	return 0;
}

int children_stop(struct children *children, const char *id, struct waiter waiter,
		  struct b4ns_error *error)
{
	struct child *child = find_by_id(children, id);

	if (!child) {
		waiter.done(waiter.data, NULL, NULL);
		return 0;
	}
	if (child->waiter.done)
		return describe_busy(child, error);
	set_waiter(child, waiter);
	stop_child(children, child);
	return 0;
}

void children_stop_all(struct children *children)
{
	for (size_t i = children->count; i-- > 0;) {
		wake_waiter(children->list[i], "the daemon is stopping");
		set_waiter(children->list[i], (struct waiter){ 0 });
		stop_child(children, children->list[i]);
	}
}

static void handle_ready(struct child *child)
{
	if (child->state != CHILD_STARTING || child->timed_out)
		return;
	child->state = CHILD_RUNNING;
	child->deadline = 0;
	log_debug("%s: supervisor %d is ready", child->spec.id, child->pid);
	wake_waiter(child, NULL);
}

/* A finished line stays in last_line until the next begins. A long one is cut short. */
static void append_to_line(struct child *child, char byte)
{
	char *line = child->last_line.message;
	size_t length = child->line_ended ? 0 : strlen(line);

	child->line_ended = false;
	if (length + 1 < sizeof(child->last_line.message)) {
		line[length] = byte;
		line[length + 1] = '\0';
	}
}

static void handle_byte(struct child *child, char byte)
{
	switch (byte) {
	case READY_BYTE:
		handle_ready(child);
		break;
	case IDLE_BYTE:
		child->idle = true;
		break;
	case '\n':
		if (!child->line_ended)
			log_notice("%.12s: %s", child->spec.id, child->last_line.message);
		child->line_ended = true;
		break;
	default:
		append_to_line(child, byte);
	}
}

/* One read takes all that a pipe can hold. */
static void read_output(struct child *child)
{
	char bytes[64 * 1024];
	ssize_t length = read(child->output, bytes, sizeof(bytes));

	if (length == 0)
		close_fd(&child->output);
	for (ssize_t i = 0; i < length; i++)
		handle_byte(child, bytes[i]);
}

int64_t children_prepare_poll(const struct children *children, struct pollfd *fds)
{
	int64_t wake = INT64_MAX;

	for (size_t i = 0; i < children->count; i++) {
		const struct child *child = children->list[i];

		fds[i] = (struct pollfd){ .fd = child->output, .events = POLLIN };
		if (child->deadline && child->deadline < wake)
			wake = child->deadline;
	}
	return wake;
}

void children_dispatch(struct children *children, const struct pollfd *fds)
{
	int64_t now = now_ms();

	for (size_t i = 0; i < children->count; i++) {
		struct child *child = children->list[i];

		if (fds[i].revents)
			read_output(child);
		if (child->deadline && child->deadline <= now) {
			log_warning("%s: supervisor %d is stuck: killing it", child->spec.id,
				    child->pid);
			kill(child->pid, SIGKILL);
			child->deadline = 0;
			child->timed_out = true;
		}
	}
}

static struct b4ns_error describe_exit(const struct child *child, int status)
{
	struct b4ns_error end;

	if (child->state == CHILD_STARTING && child->timed_out)
		error_set(&end, 0, "the supervisor was not ready within %d seconds",
			  TIMEOUT_SECONDS);
	else if (WIFSIGNALED(status))
		error_set(&end, 0, "the supervisor was killed by signal %d", WTERMSIG(status));
	else if (child->state == CHILD_STARTING && *child->last_line.message)
		end = child->last_line;
	else
		error_set(&end, 0, "the supervisor exited with status %d", WEXITSTATUS(status));
	return end;
}

static void start_next_spec(struct children *children, struct child *child)
{
	struct spec spec = take_spec(&child->next_spec);
	const struct waiter waiter = child->waiter;
	struct b4ns_error error;

	remove_child(children, child);
	if (children_start(children, &spec, waiter, &error) < 0)
		waiter.done(waiter.data, NULL, error.message);
	spec_release(&spec);
}

static void handle_exit(struct children *children, struct child *child, int status)
{
	read_output(child);

	const struct b4ns_error end = describe_exit(child, status);

	/* One that was killed could not clean up. */
	if (WIFSIGNALED(status)) {
		listen_socket_remove_stale(child->spec.socket_path);
		pid_file_remove(child->spec.pid_path, child->pid);
	}
	if (child->state == CHILD_RUNNING) {
		log_warning("%s: %s", child->spec.id, end.message);
		child->state = CHILD_DEAD;
		return;
	}
	/* children_stop_all takes the waiter away, so that nothing starts during shutdown. */
	if (child->next_spec.id && child->waiter.done) {
		start_next_spec(children, child);
		return;
	}
	wake_waiter(child, child->state == CHILD_STARTING ? end.message : NULL);
	remove_child(children, child);
}

/* A dead child's pid may have been reused by a later one. */
static struct child *find_by_pid(const struct children *children, pid_t pid)
{
	for (size_t i = 0; i < children->count; i++)
		if (children->list[i]->pid == pid && children->list[i]->state != CHILD_DEAD)
			return children->list[i];
	return NULL;
}

void children_reap(struct children *children)
{
	int status;

	for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
		struct child *child = find_by_pid(children, pid);

		if (child)
			handle_exit(children, child, status);
	}
}
