/* SPDX-License-Identifier: MIT */
/* The programs' log. A container can provoke messages, so they are escaped and can be bounded. */
#include "log.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/time.h>

#include "base/cleanup.h"
#include "base/clock.h"

#define MESSAGE_MAX 1024
#define TIMESTAMP_SIZE 32
#define RATE_MESSAGES 20
#define RATE_SECONDS 60
#define WRITE_TIMEOUT_US 100000

static struct {
	const char *program;
	char container[65]; /* its id, or "" */
	char prefix[96];    /* "container ID: ", or "" */
	int max_priority;
	int file;
	bool never_block;
	unsigned lost; /* lines dropped since standard error last had room */
	bool rate_limited;
	int64_t period_end;
	unsigned in_period;
} logger = { .program = "b4ns", .max_priority = LOG_NOTICE, .file = -1 };

void log_set_program(const char *name)
{
	logger.program = name;
}

void log_set_max_priority(int priority)
{
	logger.max_priority = priority;
}

int log_max_priority(void)
{
	return logger.max_priority;
}

int log_open_file(const char *path)
{
	logger.file = open(path, O_WRONLY | O_CREAT | O_APPEND | O_NOCTTY | O_CLOEXEC, 0600);
	if (logger.file < 0)
		return log_failure(-errno, "cannot open the log file %s: %m", path);
	return logger.file;
}

void log_set_file(int fd)
{
	logger.file = fd;
}

int log_file(void)
{
	return logger.file;
}

void log_set_container(const char *id)
{
	logger.prefix[0] = '\0';
	snprintf(logger.container, sizeof(logger.container), "%s", id ?: "");
	if (id)
		snprintf(logger.prefix, sizeof(logger.prefix), "container %s: ", logger.container);
}

const char *log_container(void)
{
	return logger.container;
}

void log_never_block(void)
{
	logger.never_block = true;
}

void log_limit_rate(void)
{
	log_never_block();
	logger.rate_limited = true;
}

void log_renew_rate(void)
{
	logger.period_end = 0;
}

/* Writes control characters, C1 in UTF-8 among them, as \xNN: at most four bytes for one. */
static char *escape(char *out, const char *text)
{
	for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
		if (c[0] == 0xc2 && c[1] >= 0x80 && c[1] < 0xa0)
			out += sprintf(out, "\\x%02x", *++c);
		else if (*c < 0x20 || *c == 0x7f)
			out += sprintf(out, "\\x%02x", *c);
		else
			*out++ = (char)*c;
	}
	return out;
}

static void ignore_signal(int number)
{
	(void)number;
}

/*
 * A write to standard error that SIGALRM interrupts. Returns whether all was written.
 *
 * Other processes share the open file, so O_NONBLOCK cannot be set on it. poll cannot promise
 * room: another writer may take it, and a terminal is writable with one byte free. Terminals
 * have no RWF_NOWAIT either.
 */
static bool write_with_timeout(const void *data, size_t length)
{
	/* The timer repeats, because the first signal may come before the write has begun. */
	static const struct itimerval timer = { .it_value.tv_usec = WRITE_TIMEOUT_US,
						.it_interval.tv_usec = WRITE_TIMEOUT_US };
	const struct sigaction no_restart = { .sa_handler = ignore_signal };
	struct itimerval old_timer = { 0 };
	struct sigaction old_action;
	sigset_t alarm, old_mask;

	if (sigaction(SIGALRM, &no_restart, &old_action) < 0)
		return false;
	sigemptyset(&alarm);
	sigaddset(&alarm, SIGALRM);
	sigprocmask(SIG_UNBLOCK, &alarm, &old_mask);
	setitimer(ITIMER_REAL, &timer, &old_timer);

	ssize_t written = write(STDERR_FILENO, data, length);

	setitimer(ITIMER_REAL, &old_timer, NULL);
	sigprocmask(SIG_SETMASK, &old_mask, NULL);
	sigaction(SIGALRM, &old_action, NULL);
	return written == (ssize_t)length;
}

/* Polls first, so that a reader who is still stuck does not cost a timeout for every line. */
static bool report_loss(void)
{
	struct pollfd output = { .fd = STDERR_FILENO, .events = POLLOUT };
	char line[128];
	/* It starts with a newline because the last write may have stopped within a line. */
	int length = snprintf(line, sizeof(line),
			      "\n%.32s: warning: standard error was full: %u messages were lost\n",
			      logger.program, logger.lost);

	return poll(&output, 1, 0) > 0 && write_with_timeout(line, length);
}

static void write_to_stderr(const char *line, size_t length)
{
	if (!logger.never_block) {
		(void)!write(STDERR_FILENO, line, length);
		return;
	}
	if (logger.lost && report_loss())
		logger.lost = 0;
	if (logger.lost || !write_with_timeout(line, length))
		logger.lost++;
}

/* One write for each line, so that the lines of several workers do not mix. */
static void emit(int priority, const char *message)
{
	static const char *const labels[LOG_DEBUG + 1] = {
		[LOG_WARNING] = "warning: ", [LOG_DEBUG] = "debug: "
	};
	const char *label = labels[LOG_PRI(priority)] ?: "";
	char text[MESSAGE_MAX], line[TIMESTAMP_SIZE + 4 * MESSAGE_MAX];
	char *after_timestamp = line;

	if (logger.file >= 0) {
		time_t now = time(NULL);
		struct tm utc;

		after_timestamp += strftime(line, TIMESTAMP_SIZE, "%FT%TZ ", gmtime_r(&now, &utc));
	}

	size_t length = snprintf(text, sizeof(text), "%s: %s%s%s", logger.program, label,
				 logger.prefix, message);

	if (length >= sizeof(text))
		memcpy(text + sizeof(text) - sizeof("..."), "...", sizeof("..."));

	char *end = escape(after_timestamp, text);

	*end++ = '\n';
	if (logger.file >= 0)
		(void)!write(logger.file, line, end - line);
	write_to_stderr(after_timestamp, end - after_timestamp);
}

static bool within_rate(void)
{
	int64_t now = now_ms();

	if (now >= logger.period_end) {
		logger.period_end = now + RATE_SECONDS * 1000L;
		logger.in_period = 0;
	}
	if (logger.in_period > RATE_MESSAGES)
		return false;
	if (logger.in_period++ < RATE_MESSAGES)
		return true;
	emit(LOG_WARNING, "too many messages: dropping the rest for up to a minute");
	return false;
}

__attribute__((format(printf, 2, 0))) static void log_vprintf(int priority, const char *format,
							      va_list args)
{
	char message[MESSAGE_MAX];

	if (priority > logger.max_priority)
		return;
	vsnprintf(message, sizeof(message), format, args);
	if (priority >= LOG_INFO || !logger.rate_limited || within_rate())
		emit(priority, message);
}

void log_at(int priority, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	log_vprintf(priority, format, args);
	va_end(args);
}

int log_failure(int code, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	errno = -code;
	log_vprintf(LOG_ERR, format, args);
	va_end(args);
	return code;
}
