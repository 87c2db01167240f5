/* SPDX-License-Identifier: MIT */
/* The writing end of each recorder's pipe. */
#include "recording.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include "base/child.h"
#include "base/cleanup.h"
#include "base/error.h"
#include "cli/log.h"
#include "recorder.h"

#define PIPE_BYTES (256 << 10) /* for a recorder that has to wait for a CPU */

_Static_assert(sizeof(struct event) <= PIPE_BUF, "a write of one event is atomic");

static int pipes[RECORDERS] = { -1, -1 };
static unsigned pipe_count;
static int summary = -1;
static bool takes_all, learns;

/* As a grandchild, since it outlives us. */
static int fork_recorder(const struct recorder_outputs *outputs)
{
	int ends[2];

	if (pipe2(ends, O_CLOEXEC) < 0)
		return -errno;

	cleanup_close int reading = ends[0];
	cleanup_close int writing = ends[1];
	pid_t child = or_errno(fork());

	if (child == 0) {
		pid_t grandchild = fork();

		if (grandchild == 0)
			recorder_run(reading, outputs);
		_exit(grandchild < 0);
	}
	if (child < 0)
		return child;
	if (child_wait(child) > 0)
		return -EAGAIN;
	if (takes_all)
		fcntl(writing, F_SETPIPE_SZ, PIPE_BYTES);
	pipes[pipe_count++] = take_fd(&writing);
	return 0;
}

static int open_outputs(struct recorder_outputs *outputs, const struct recording_options *options,
			struct b4ns_error *error)
{
	const struct output_path events = { "events", options->events, options->is_strict };
	const struct output_path learn = { "learn", options->learn, options->is_strict };

	if (events.path && learn.path && strcmp(events.path, learn.path) == 0 &&
	    !output_is_stream(&learn))
		return error_set(error, -EINVAL, "--events and --learn need different files");

	int r = learn.path ? learn_open(&outputs->learn, &learn, error) : 0;

	if (r < 0 || !events.path)
		return r;
	outputs->events = output_open(&events, error);
	return outputs->events < 0 ? outputs->events : 0;
}

int recording_start(const struct recording_options *options, struct b4ns_error *error)
{
	struct recorder_outputs outputs = {
		.events = -1,
		.learn.fd = -1,
		.summary = options->summary,
		.lists_denials = options->lists_denials,
		.keeps_stderr = options->keeps_stderr,
	};

	if (!options->events && !options->learn && options->summary < 0)
		return 0;
	takes_all |= options->events || options->learn;
	learns |= options->learn != NULL;
	summary = options->summary;
	fcntl(summary, F_SETFD, FD_CLOEXEC);

	int r = open_outputs(&outputs, options, error);

	if (r == 0 && (r = fork_recorder(&outputs)) < 0)
		error_set(error, r, "cannot start the recorder: %m");
	close_fd(&outputs.events);
	close_fd(&outputs.learn.fd);
	return r;
}

int recording_pipe(unsigned index)
{
	return pipes[index];
}

int recording_summary(void)
{
	return summary;
}

bool recording_is_on(void)
{
	return pipe_count > 0;
}

bool recording_takes_all(void)
{
	return takes_all;
}

bool recording_learns(void)
{
	return learns;
}

void recording_send(const struct event *event)
{
	for (unsigned i = 0; i < pipe_count; i++) {
		if (pipes[i] < 0 || TEMP_FAILURE_RETRY(write(pipes[i], event, sizeof(*event))) >= 0)
			continue;
		log_failure(-errno, "decisions are no longer recorded: the recorder has died");
		close_fd(&pipes[i]);
		if (summary >= 0)
			shutdown(summary, SHUT_WR);
	}
}
