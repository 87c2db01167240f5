/* SPDX-License-Identifier: MIT */
/* A queue of bytes in memory, and writes that never wait for long. */
#include "spool.h"

#include <poll.h>
#include <string.h>
#include <sys/param.h>
#include <sys/time.h>

#include "base/cleanup.h"
#include "cli/log.h"
#include "json_line.h"

#define KEPT_CAPACITY (64 << 10) /* an empty spool gives up more than this */
#define WRITE_TIMEOUT_US 5000

bool spool_is_empty(const struct spool *spool)
{
	return spool->start == spool->end;
}

static bool make_room(struct spool *spool, size_t length)
{
	const size_t used = spool->end - spool->start;

	if (used + length > SPOOL_BYTES_MAX)
		return false;
	if (spool->end + length <= spool->capacity)
		return true;

	/* With half as much again to spare, each byte is moved only a few times. */
	const size_t capacity = MAX((used + length) * 3 / 2, KEPT_CAPACITY);
	char *bytes = malloc(capacity);

	if (!bytes)
		return false;
	if (used)
		memcpy(bytes, spool->bytes + spool->start, used);
	free(spool->bytes);
	spool->bytes = bytes;
	spool->start = 0;
	spool->end = used;
	spool->capacity = capacity;
	return true;
}

static bool append(struct spool *spool, const struct json_line *line)
{
	if (!make_room(spool, line->length))
		return false;
	memcpy(spool->bytes + spool->end, line->text, line->length);
	spool->end += line->length;
	return true;
}

static void report_loss(struct spool *spool)
{
	struct json_line line;

	if (!spool->lost)
		return;
	json_line_of_loss(&line, spool->lost);
	if (append(spool, &line))
		spool->lost = 0;
}

static void lose(struct spool *spool, uint64_t count, const char *cause)
{
	if (!spool->has_warned)
		log_warning("--events is incomplete: %s", cause);
	spool->has_warned = true;
	spool->lost += count;
}

void spool_add(struct spool *spool, const struct event *event)
{
	struct json_line line;

	if (spool->output < 0)
		return;
	/* After a loss, wait for some room, or every other line would be about a loss. */
	if (spool->end - spool->start < SPOOL_BYTES_MAX / 2)
		report_loss(spool);
	json_line_of_event(&line, event);
	if (spool->lost || !append(spool, &line))
		lose(spool, 1, "its reader is 64 MiB behind");
}

/*
 * Whole lines, so that they do not mix with those of another writer. The output may be shared with
 * the command, so O_NONBLOCK cannot be set, and poll cannot promise room: SIGALRM ends a wait.
 */
static int write_lines(const struct spool *spool)
{
	static const struct itimerval off, on = { .it_value.tv_usec = WRITE_TIMEOUT_US,
						  .it_interval.tv_usec = WRITE_TIMEOUT_US };
	struct pollfd writable = { .fd = spool->output, .events = POLLOUT };
	const char *first = spool->bytes + spool->start;
	const char *last = memrchr(first, '\n', MIN(spool->end - spool->start, PIPE_BUF));

	if (poll(&writable, 1, 0) <= 0)
		return -EAGAIN;
	setitimer(ITIMER_REAL, &on, NULL);

	int written = or_errno(write(spool->output, first, last + 1 - first));

	setitimer(ITIMER_REAL, &off, NULL);
	return written == -EINTR || written == 0 ? -EAGAIN : written;
}

/* The reader has gone, or the disk is full. */
static void discard(struct spool *spool, int code)
{
	uint64_t lines = 0;

	for (; spool->start < spool->end; spool->start++)
		lines += spool->bytes[spool->start] == '\n';
	lose(spool, lines, strerror(-code));
}

void spool_write(struct spool *spool)
{
	/* A worker may be waiting for us, so a long backlog goes in parts. */
	for (int i = 0; i < 64 && !spool_is_empty(spool); i++) {
		int written = write_lines(spool);

		if (written == -EAGAIN)
			return;
		if (written < 0) {
			discard(spool, written);
			break;
		}
		spool->start += written;
		if (spool_is_empty(spool))
			report_loss(spool);
	}
	if (spool_is_empty(spool) && spool->capacity > KEPT_CAPACITY) {
		free(take_pointer(spool->bytes));
		spool->start = spool->end = spool->capacity = 0;
	}
}
