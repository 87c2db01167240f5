/* SPDX-License-Identifier: MIT */
/* Starts b4ns-relay, sends it requests, and reads its reports. */
#include "process.h"

#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/param.h>

#include "base/child.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/fdpass.h"
#include "cli/helper_programs.h"
#include "cli/log.h"

#define TIMEOUT_MS 5000
#define REPORTS_PER_DISPATCH 16

static relay_observer *observe;
static unsigned wanted_reports;

void relay_process_observe(relay_observer *observer, unsigned reports)
{
	observe = observer;
	wanted_reports = reports;
}

void relay_process_fail(struct relay_process *process, int code, const char *what)
{
	if (!process->failure)
		process->failure =
			error_set(&process->error, code, "%s " RELAY_PROGRAM ": %m", what);
}

void relay_process_start(struct relay_process *process)
{
	int pair[2];

	*process = (struct relay_process){ .link = -1 };
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair) < 0) {
		relay_process_fail(process, -errno, "cannot start");
		return;
	}

	cleanup_close int ours = pair[0];
	cleanup_close int theirs = pair[1];

	process->pid = helper_start_linked(RELAY_PROGRAM, theirs);
	if (process->pid < 0)
		relay_process_fail(process, process->pid, "cannot start");
	else
		process->link = take_fd(&ours);

	const struct relay_request request = { .kind = RELAY_REPORTS, .reports = wanted_reports };

	if (wanted_reports)
		relay_process_send(process, &request, NULL, 0);
}

void relay_process_stop(struct relay_process *process)
{
	if (process->link < 0)
		return;
	kill(process->pid, SIGKILL);
	child_wait(process->pid);
	close_fd(&process->link);
}

/* Returns the kind of the report that it has handled, or -1 if there is none. */
static int receive_one(struct relay_process *process)
{
	struct relay_report report;
	int length = or_errno(recv(process->link, &report, sizeof(report), 0));

	/* A relay that exits with requests unread causes one ECONNRESET, ahead of its reports. */
	if (length == -ECONNRESET)
		length = or_errno(recv(process->link, &report, sizeof(report), 0));
	if (length == -EAGAIN)
		return -1;
	if (length != sizeof(report)) {
		relay_process_fail(process, length < 0 ? length : -ECONNRESET, "lost");
		return -1;
	}
	if (report.kind == RELAY_DECISION && observe)
		observe(&report.decision);
	report.text.message[sizeof(report.text.message) - 1] = '\0';
	if (report.kind == RELAY_LOG) {
		log_at(LOG_PRI(report.code), "%s", report.text.message);
	} else if (report.kind == RELAY_PAUSED) {
		process->paused = true;
	} else if (report.kind == RELAY_FAILED) {
		process->failure = report.code < 0 ? report.code : -EPROTO;
		process->error = report.text;
	}
	return report.kind;
}

void relay_process_receive(struct relay_process *process)
{
	for (int i = 0; i < REPORTS_PER_DISPATCH && !process->failure; i++)
		if (receive_one(process) < 0)
			return;
}

/* Waits for a report or for these further events, and returns as receive_one does. */
static int await(struct relay_process *process, short events, int64_t deadline)
{
	struct pollfd link = { .fd = process->link, .events = (short)(POLLIN | events) };
	int64_t remaining = deadline - now_ms();

	if (remaining <= 0) {
		relay_process_fail(process, -ETIMEDOUT, "no answer from");
		return -1;
	}
	poll(&link, 1, (int)remaining);
	return receive_one(process);
}

void relay_process_send(struct relay_process *process, const struct relay_request *request,
			const int *fds, size_t count)
{
	const int64_t deadline = now_ms() + TIMEOUT_MS;

	while (!process->failure) {
		int r = fdpass_send(process->link, request, sizeof(*request), fds, count);

		if (r >= 0)
			return;
		/* If it has exited, its last report says why. */
		if (r == -EAGAIN || r == -EPIPE || r == -ECONNRESET)
			await(process, POLLOUT, deadline);
		else
			relay_process_fail(process, r, "cannot write to");
	}
}

void relay_process_confirm(struct relay_process *process)
{
	relay_process_confirm_within(process, TIMEOUT_MS);
}

void relay_process_confirm_within(struct relay_process *process, int timeout_ms)
{
	const int64_t deadline = now_ms() + timeout_ms;

	relay_process_send(process, &(struct relay_request){ .kind = RELAY_CONFIRM }, NULL, 0);
	while (!process->failure)
		if (await(process, 0, deadline) == RELAY_CONFIRMED)
			return;
}

struct flag_writer {
	struct relay_process *process;
	struct relay_request request;
};

static void flush_flags(struct flag_writer *writer)
{
	relay_process_send(writer->process, &writer->request, NULL, 0);
	writer->request.flags.length = 0;
}

static void write_string(struct flag_writer *writer, const char *text)
{
	struct relay_request *request = &writer->request;

	for (size_t left = strlen(text) + 1; left > 0;) {
		size_t part = MIN(left, sizeof(request->flags.bytes) - request->flags.length);

		memcpy(request->flags.bytes + request->flags.length, text, part);
		request->flags.length += part;
		text += part;
		left -= part;
		if (request->flags.length == sizeof(request->flags.bytes))
			flush_flags(writer);
	}
}

static int write_flag(void *data, const char *name, const char *value)
{
	struct flag_writer *writer = data;

	write_string(writer, name ?: RELAY_END_DEFAULTS);
	write_string(writer, value);
	return writer->process->failure;
}

void relay_process_send_rules(struct relay_process *process, const struct b4ns_policy *policy)
{
	struct flag_writer writer = { .process = process, .request.kind = RELAY_FLAGS };
	int r = b4ns_policy_flags(policy, write_flag, &writer);

	if (r < 0)
		relay_process_fail(process, r, "cannot give the rules to");
	flush_flags(&writer);
	relay_process_send(process, &(struct relay_request){ .kind = RELAY_RULES }, NULL, 0);
}
