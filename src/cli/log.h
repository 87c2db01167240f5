/* SPDX-License-Identifier: MIT */
/* One line for each message, on standard error. Any text is safe to pass: it stays one line. */
#pragma once

#include <syslog.h>

#include "b4ns.h"

void log_set_program(const char *name);
void log_set_max_priority(int priority);
#define log_enable_debug() log_set_max_priority(LOG_DEBUG)
int log_max_priority(void);

/* Also appends each line, with the time, to path. Returns its descriptor, or logs a failure. */
int log_open_file(const char *path);
/* The same for an open file. log_file returns the descriptor of either, or -1. */
void log_set_file(int fd);
int log_file(void);

/* Names a container in the messages that follow, or none with NULL. */
void log_set_container(const char *id);
const char *log_container(void); /* "" for none */

/* From now on, a line that standard error has no room for is dropped, and counted. */
void log_never_block(void);
/* The same, and bounds the rate of notices and worse: a container can provoke them. */
void log_limit_rate(void);
/* Starts the count again, so that a container's noise cannot hide the answer to an operator. */
void log_renew_rate(void);

void log_at(int priority, const char *format, ...) __attribute__((format(printf, 2, 3)));

#define log_error(...) log_at(LOG_ERR, __VA_ARGS__)
#define log_warning(...) log_at(LOG_WARNING, __VA_ARGS__)
#define log_notice(...) log_at(LOG_NOTICE, __VA_ARGS__)
#define log_debug(...) log_at(LOG_DEBUG, __VA_ARGS__)

/* Logs an error and returns code, a negative errno. In the format, %m is that errno's text. */
int log_failure(int code, const char *format, ...) __attribute__((format(printf, 2, 3)));
