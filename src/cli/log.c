/* SPDX-License-Identifier: MIT */
#include "log.h"

#include <fcntl.h>
#include <poll.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "impatient.h"

#define MESSAGE_MAX 1024
#define RATE_MESSAGES 20
#define RATE_SECONDS 60

static struct {
	const char *program;
	char id[65];
	char container[96];
	int max_priority;
	int file;
	bool limited, impatient;
	unsigned lost; /* lines that standard error has had no room for, since the last that it took
			*/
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

void log_set_container(const char *id)
{
	logger.container[0] = '\0';
	snprintf(logger.id, sizeof(logger.id), "%s", id ?: "");
	if (id)
		snprintf(logger.container, sizeof(logger.container), "container %s: ", logger.id);
}

const char *log_container(void)
{
	return logger.id;
}

void log_never_block(void)
{
	logger.impatient = true;
}

void log_limit_rate(void)
{
	log_never_block();
	logger.limited = true;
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

/* The reader gets no more time until it has made room. The last line may have been cut. */
static bool report_loss(void)
{
	char line[128];
	int length = snprintf(line, sizeof(line),
			      "\n%.32s: warning: standard error was full: %u messages were lost\n",
			      logger.program, logger.lost);

	return poll(&(struct pollfd){ STDERR_FILENO, POLLOUT }, 1, 0) > 0 &&
	       impatient_write(STDERR_FILENO, line, length);
}

static void write_to_stderr(const char *line, size_t length)
{
	if (!logger.impatient) {
		(void)!write(STDERR_FILENO, line, length);
		return;
	}
	if (logger.lost && report_loss())
		logger.lost = 0;
	if (logger.lost || !impatient_write(STDERR_FILENO, line, length))
		logger.lost++;
}

/* One write for each line, so that the lines of several workers do not mix. */
static void emit(int priority, const char *message)
{
	static const char *const labels[LOG_DEBUG + 1] = {
		[LOG_WARNING] = "warning: ", [LOG_DEBUG] = "debug: "
	};
	const char *label = labels[LOG_PRI(priority)] ?: "";
	char text[MESSAGE_MAX], line[32 + 4 * MESSAGE_MAX];
	size_t stamp = 0;

	if (logger.file >= 0) {
		time_t now = time(NULL);
		struct tm utc;

		stamp = strftime(line, 32, "%FT%TZ ", gmtime_r(&now, &utc));
	}
	if (snprintf(text, sizeof(text), "%s: %s%s%s", logger.program, label, logger.container,
		     message) >= (int)sizeof(text))
		memcpy(text + sizeof(text) - 4, "...", 4);

	char *end = escape(line + stamp, text);

	*end++ = '\n';
	if (logger.file >= 0)
		(void)!write(logger.file, line, end - line);
	write_to_stderr(line + stamp, end - line - stamp);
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

__attribute__((format(printf, 2, 0))) static void log_list(int priority, const char *format,
							   va_list args)
{
	char message[MESSAGE_MAX];

	if (priority > logger.max_priority)
		return;
	vsnprintf(message, sizeof(message), format, args);
	if (priority >= LOG_INFO || !logger.limited || within_rate())
		emit(priority, message);
}

void log_at(int priority, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	log_list(priority, format, args);
	va_end(args);
}

int log_failure(int code, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	errno = -code;
	log_list(LOG_ERR, format, args);
	va_end(args);
	return code;
}

int describe_failure(struct b4ns_error *error, int code, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	errno = -code;
	vsnprintf(error->message, sizeof(error->message), format, args);
	va_end(args);
	return code;
}
