/* SPDX-License-Identifier: MIT */
#include "children.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "cli/helper_programs.h"
#include "cli/listen_socket.h"
#include "cli/log.h"
#include "cli/service.h"

#define PATIENCE_SECONDS 10
/* The log escapes control characters, so these bytes can share a pipe with it. */
#define READY_BYTE '\1'
#define IDLE_BYTE '\2'

static struct child *find(const struct children *children, const char *id)
{
	for (size_t i = 0; i < children->count; i++)
		if (!strcmp(children->list[i]->spec.id, id))
			return children->list[i];
	return NULL;
}

static void forget(struct children *children, struct child *child)
{
	size_t i = 0;

	while (children->list[i] != child)
		i++;
	for (children->count--; i < children->count; i++)
		children->list[i] = children->list[i + 1];
	spec_release(&child->spec);
	spec_release(&child->successor);
	close_fd(&child->output);
	free(child);
}

static void await(struct child *child, struct waiter waiter)
{
	child->waiter = waiter;
	child->deadline = now_ms() + PATIENCE_SECONDS * 1000L;
}

static void report(struct child *child, const char *failure)
{
	if (child->waiter.done)
		child->waiter.done(child->waiter.data, child, failure);
	child->waiter.done = NULL;
}

static const char **make_argv(const char *const *command, const cJSON *flags)
{
	size_t count = 0;

	while (command[count])
		count++;

	const char **argv = calloc(count + cJSON_GetArraySize(flags) + 4, sizeof(*argv));

	if (!argv)
		return NULL;
	memcpy(argv, command, count * sizeof(*argv));
	argv[count++] = "--exit-fd=0";
	argv[count++] = "--ready-fd=1";
	argv[count++] = "--idle-fd=1";
	for (const cJSON *flag = flags->child; flag; flag = flag->next)
		argv[count++] = flag->valuestring;
	return argv;
}

static int launch(const struct children *children, struct child *child, const cJSON *flags)
{
	cleanup_free const char **argv = make_argv(children->command, flags);
	int ends[2];

	/* Non-blocking at both ends: a worker must drop a line rather than stall its container. */
	if (!argv || pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
		return -errno;
	child->pid = helper_start(argv, children->lifeline[0], ends[1]);
	child->output = ends[0];
	close(ends[1]);
	if (child->pid > 0)
		return 0;
	close_fd(&child->output);
	return child->pid;
}

static int describe_busy(const struct child *child, struct b4ns_error *error)
{
	return describe_failure(error, -EBUSY, "the supervisor of %s is still %s", child->spec.id,
				child->state == CHILD_STARTING ? "starting" : "stopping");
}

/* nerdctl skips the rest of its clean-up if this fails, so a dead one's stop succeeds. */
static void stop(struct children *children, struct child *child)
{
	if (child->state == CHILD_DEAD) {
		report(child, NULL);
		forget(children, child);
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
	old->successor = *spec;
	*spec = (struct spec){ 0 };
	await(old, waiter);
	stop(children, old);
}

int children_start(struct children *children, struct spec *spec, struct waiter waiter,
		   struct b4ns_error *error)
{
	struct child *old = find(children, spec->id);

	if (old && old->state == CHILD_RUNNING) {
		start_again(children, old, spec, waiter);
		return 0;
	}
	if (old && old->state != CHILD_DEAD)
		return describe_busy(old, error);
	if (!old && children->count == CHILDREN_MAX)
		return describe_failure(error, -ENOSPC,
					"there are %d specs already (delete one first)",
					CHILDREN_MAX);

	cleanup_free struct child *child = calloc(1, sizeof(*child));
	int r = child ? launch(children, child, spec->flags) : -ENOMEM;

	if (r < 0)
		return describe_failure(error, r, "cannot run %s: %m", children->command[0]);
	if (old)
		forget(children, old);
	child->spec = *spec;
	*spec = (struct spec){ 0 };
	await(child, waiter);
	children->list[children->count++] = take_pointer(child);
	return 0;
}

int children_stop(struct children *children, const char *id, struct waiter waiter,
		  struct b4ns_error *error)
{
	struct child *child = find(children, id);

	if (!child) {
		waiter.done(waiter.data, NULL, NULL);
		return 0;
	}
	if (child->waiter.done)
		return describe_busy(child, error);
	await(child, waiter);
	stop(children, child);
	return 0;
}

void children_stop_all(struct children *children)
{
	for (size_t i = children->count; i-- > 0;) {
		report(children->list[i], "the daemon is stopping");
		await(children->list[i], (struct waiter){ 0 });
		stop(children, children->list[i]);
	}
}

static void take_byte(struct child *child, char byte)
{
	char *line = child->last_line.message;

	if (byte == READY_BYTE) {
		if (child->state != CHILD_STARTING || !child->deadline)
			return;
		child->state = CHILD_RUNNING;
		child->deadline = 0;
		log_debug("%s: supervisor %d is ready", child->spec.id, child->pid);
		report(child, NULL);
	} else if (byte == IDLE_BYTE) {
		child->idle = true;
	} else if (byte == '\n') {
		if (!child->line_ended)
			log_notice("%.12s: %s", child->spec.id, line);
		child->line_ended = true;
	} else {
		size_t length = child->line_ended ? 0 : strlen(line);

		child->line_ended = false;
		if (length + 1 < sizeof(child->last_line.message)) {
			line[length] = byte;
			line[length + 1] = '\0';
		}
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
		take_byte(child, bytes[i]);
}

int64_t children_prepare_poll(const struct children *children, struct pollfd *fds)
{
	int64_t wake = INT64_MAX;

	for (size_t i = 0; i < children->count; i++) {
		const struct child *child = children->list[i];

		fds[i] = (struct pollfd){ child->output, POLLIN };
		if (child->deadline && child->deadline < wake)
			wake = child->deadline;
	}
	return wake;
}

void children_attend(struct children *children, const struct pollfd *fds)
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
		}
	}
}

static struct b4ns_error describe_end(const struct child *child, int status)
{
	struct b4ns_error end;

	if (child->state == CHILD_STARTING && !child->deadline)
		describe_failure(&end, 0, "the supervisor was not ready within %d seconds",
				 PATIENCE_SECONDS);
	else if (WIFSIGNALED(status))
		describe_failure(&end, 0, "the supervisor was killed by signal %d",
				 WTERMSIG(status));
	else if (child->state == CHILD_STARTING && *child->last_line.message)
		end = child->last_line;
	else
		describe_failure(&end, 0, "the supervisor exited with status %d",
				 WEXITSTATUS(status));
	return end;
}

static void start_successor(struct children *children, struct child *child)
{
	struct spec spec = child->successor;
	const struct waiter waiter = child->waiter;
	struct b4ns_error error;

	child->successor = (struct spec){ 0 };
	forget(children, child);
	if (children_start(children, &spec, waiter, &error) < 0)
		waiter.done(waiter.data, NULL, error.message);
	spec_release(&spec);
}

static void bury(struct children *children, struct child *child, int status)
{
	read_output(child);

	const struct b4ns_error end = describe_end(child, status);

	if (WIFSIGNALED(status)) {
		listen_socket_remove_stale(child->spec.socket_path);
		pid_file_remove(child->spec.pid_path, child->pid);
	}
	if (child->state == CHILD_RUNNING) {
		log_warning("%s: %s", child->spec.id, end.message);
		child->state = CHILD_DEAD;
		return;
	}
	/* Nobody waits for it once the daemon is stopping. */
	if (child->successor.id && child->waiter.done) {
		start_successor(children, child);
		return;
	}
	report(child, child->state == CHILD_STARTING ? end.message : NULL);
	forget(children, child);
}

void children_reap(struct children *children)
{
	int status;

	for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
		for (size_t i = 0; i < children->count; i++) {
			if (children->list[i]->pid == pid &&
			    children->list[i]->state != CHILD_DEAD) {
				bury(children, children->list[i], status);
				break;
			}
		}
	}
}
