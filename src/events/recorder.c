/* SPDX-License-Identifier: MIT */
/* The recorder's loop. */
#include "recorder.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/prctl.h>

#include "base/allowlist.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/descriptors.h"
#include "base/events.h"
#include "cli/log.h"
#include "cli/privileges.h"
#include "spool.h"
#include "summary.h"

#define EVENTS_PER_READ 64
#define LEARN_INTERVAL_MS 100 /* between two writes while the container runs */
#define PATIENCE_MS 1000      /* with a reader that takes nothing, before b4ns-run may return */

extern const struct sock_fprog recorder_allowlist; /* from recorder.syscalls */

struct recorder {
	int pipe; /* -1 after its end */
	struct spool spool;
	struct learn_file learn;
	int summary;
	bool lists_denials;
	bool is_serving;    /* so the start has not failed */
	bool has_new_rules; /* since the file was written */
	int64_t learn_not_before;
	int64_t answer_by; /* after a flush, when b4ns-run gets its answer at the latest; or 0 */
};

static void write_rules(struct recorder *recorder)
{
	learn_write(&recorder->learn);
	recorder->has_new_rules = false;
	recorder->learn_not_before = now_ms() + LEARN_INTERVAL_MS;
}

static void flush(struct recorder *recorder)
{
	char byte;

	if (recv(recorder->summary, &byte, 1, MSG_PEEK | MSG_DONTWAIT) > 0)
		recorder->is_serving = false;
	/* Even without new rules: the container may have changed the file. */
	if (recorder->is_serving)
		write_rules(recorder);
	if (recorder->summary >= 0)
		recorder->answer_by = now_ms() + PATIENCE_MS;
}

static void answer(struct recorder *recorder)
{
	if (!spool_is_empty(&recorder->spool))
		log_warning("the reader of --events has stalled: it gets the rest when it goes on");
	summary_log();
	shutdown(recorder->summary, SHUT_WR);
	close_fd(&recorder->summary);
	recorder->answer_by = 0;
}

static void take_event(struct recorder *recorder, const struct event *event)
{
	const bool is_denied = event->verdict == B4NS_VERDICT_DENIED;

	if (event->kind == EVENT_SERVING) {
		recorder->is_serving = true;
		return;
	}
	if (event->kind == EVENT_FLUSH) {
		flush(recorder);
		return;
	}
	if (event->kind != EVENT_OTHER_NAME && (event->kind != EVENT_LOOKUP || is_denied))
		spool_add(&recorder->spool, event);
	if (recorder->learn.fd >= 0 && learn_add(event))
		recorder->has_new_rules = recorder->learn.name != NULL;
	if (recorder->summary >= 0 && recorder->lists_denials)
		summary_add(event);
}

/* Each write to the pipe is atomic, so it holds only whole events. */
static void read_events(struct recorder *recorder)
{
	static struct event events[EVENTS_PER_READ];
	int length = or_errno(TEMP_FAILURE_RETRY(read(recorder->pipe, events, sizeof(events))));

	if (length <= 0) {
		close_fd(&recorder->pipe);
		return;
	}
	for (size_t i = 0; i < length / sizeof(*events); i++)
		take_event(recorder, &events[i]);
}

static int timeout_ms(const struct recorder *recorder)
{
	int64_t deadline = recorder->answer_by ?: INT64_MAX;

	if (recorder->has_new_rules)
		deadline = MIN(deadline, recorder->learn_not_before);
	return deadline == INT64_MAX ? -1 : (int)MAX(deadline - now_ms(), 0);
}

static void step(struct recorder *recorder)
{
	struct spool *spool = &recorder->spool;
	struct pollfd fds[] = {
		for_reading(recorder->pipe),
		{ .fd = spool_is_empty(spool) ? -1 : spool->output, .events = POLLOUT },
	};

	poll(fds, ARRAY_SIZE(fds), timeout_ms(recorder));
	if (fds[0].revents)
		read_events(recorder);
	/* Without a flush: the workers have failed, or have been killed. */
	if (fds[0].revents && recorder->pipe < 0 && recorder->summary >= 0)
		flush(recorder);
	if (fds[1].revents && recorder->answer_by)
		recorder->answer_by = now_ms() + PATIENCE_MS;
	spool_write(spool);
	/* An engine does not wait for us, so the file is kept up to date. */
	if (recorder->has_new_rules &&
	    (now_ms() >= recorder->learn_not_before || recorder->pipe < 0))
		write_rules(recorder);
	if (recorder->answer_by && (spool_is_empty(spool) || now_ms() >= recorder->answer_by))
		answer(recorder);
}

static void interrupt(int number)
{
	(void)number;
}

/* A signal for the whole service must not end us before the workers. */
static void set_up_signals(void)
{
	static const int ignored[] = { SIGHUP, SIGINT, SIGTERM, SIGPIPE, SIGXFSZ };
	const struct sigaction no_restart = { .sa_handler = interrupt };
	sigset_t none;

	for (size_t i = 0; i < ARRAY_SIZE(ignored); i++)
		signal(ignored[i], SIG_IGN);
	sigaction(SIGALRM, &no_restart, NULL);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
}

static void detach(int pipe, const struct recorder_outputs *outputs)
{
	const int keep[] = { pipe, outputs->events, outputs->learn.fd, outputs->summary,
			     log_file() };

	setsid();
	set_up_signals();
	prctl(PR_SET_NAME, "b4ns-recorder", 0, 0, 0);
	descriptors_close_others(keep, ARRAY_SIZE(keep));
	descriptors_silence(STDIN_FILENO);
	descriptors_silence(STDOUT_FILENO);
	if (outputs->summary >= 0)
		dup2(outputs->summary, STDERR_FILENO);
	else if (!outputs->keeps_stderr)
		descriptors_silence(STDERR_FILENO);
	log_never_block();
	/* A stream for --learn gets one write, at the end, which may wait. */
	if (outputs->learn.fd >= 0 && !outputs->learn.name)
		fcntl(outputs->learn.fd, F_SETFL, fcntl(outputs->learn.fd, F_GETFL) & ~O_NONBLOCK);
	if (chdir("/") < 0 || privileges_keep(0, 0) < 0 || allowlist_enter(&recorder_allowlist) < 0)
		_exit(EXIT_FAILURE);
}

void recorder_run(int pipe, const struct recorder_outputs *outputs)
{
	struct recorder recorder = {
		.pipe = pipe,
		.spool.output = outputs->events,
		.learn = outputs->learn,
		.summary = outputs->summary,
		.lists_denials = outputs->lists_denials,
	};

	detach(pipe, outputs);
	while (recorder.pipe >= 0 || !spool_is_empty(&recorder.spool))
		step(&recorder);
	_exit(EXIT_SUCCESS);
}
