/* SPDX-License-Identifier: MIT */
/* A timerfd that fires every second. It is stopped between jobs, so an idle worker never wakes. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/timerfd.h>

#include "base/cleanup.h"

struct tick {
	int fd;
	bool running;
};

static inline int tick_open(struct tick *tick)
{
	tick->fd = or_errno(timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC));
	return tick->fd < 0 ? tick->fd : 0;
}

static inline void tick_set_running(struct tick *tick, bool running)
{
	const struct timespec period = { .tv_sec = running ? 1 : 0 };
	const struct itimerspec setting = { .it_interval = period, .it_value = period };

	if (tick->running != running)
		timerfd_settime(tick->fd, 0, &setting, NULL);
	tick->running = running;
}

/* Clears its readiness. */
static inline void tick_consume(const struct tick *tick)
{
	uint64_t expirations;

	(void)!read(tick->fd, &expirations, sizeof(expirations));
}
