/* SPDX-License-Identifier: MIT */
/* The lines of --events. They are plain ASCII, and short enough for one atomic write to a pipe. */
#pragma once

#include <limits.h>

#include "event.h"

struct json_line {
	size_t length;
	char text[PIPE_BUF];
};

void json_line_of_event(struct json_line *line, const struct event *event);
/* In place of that many events. */
void json_line_of_loss(struct json_line *line, uint64_t count);

struct json_time {
	char text[40];
};

/* As in RFC 3339, in UTC. */
struct json_time json_time(int64_t time_ms);
