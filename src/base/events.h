/* SPDX-License-Identifier: MIT */
/* epoll, with negative errnos. A set nests in another, so each component has its own. */
#pragma once

#include <poll.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/epoll.h>

#include "cleanup.h"

static inline int events_open(void)
{
	return or_errno(epoll_create1(EPOLL_CLOEXEC));
}

/* The events carry `data` in data.ptr. */
static inline int events_add(int set, int fd, uint32_t events, void *data)
{
	struct epoll_event event = { .events = events, .data.ptr = data };

	return or_errno(epoll_ctl(set, EPOLL_CTL_ADD, fd, &event));
}

/* Unless *set is open already, opens it as a member of `outer`, where its event carries `data`. */
static inline int events_open_nested(int *set, int outer, void *data)
{
	if (*set >= 0)
		return 0;

	cleanup_close int inner = events_open();
	int r = inner < 0 ? inner : events_add(outer, inner, EPOLLIN, data);

	if (r == 0)
		*set = take_fd(&inner);
	return r;
}

/* The events carry the descriptor in data.fd. */
static inline int events_add_fd(int set, int fd, uint32_t events)
{
	struct epoll_event event = { .events = events, .data.fd = fd };

	return or_errno(epoll_ctl(set, EPOLL_CTL_ADD, fd, &event));
}

static inline int events_modify(int set, int fd, uint32_t events, void *data)
{
	struct epoll_event event = { .events = events, .data.ptr = data };

	return or_errno(epoll_ctl(set, EPOLL_CTL_MOD, fd, &event));
}

static inline int events_remove(int set, int fd)
{
	return or_errno(epoll_ctl(set, EPOLL_CTL_DEL, fd, NULL));
}

/*
 * Removes *fd, if there is one, and closes it. close alone leaves the registration for as long as
 * any process has a copy, such as a child that has not reached its exec yet.
 */
static inline void events_close_fd(int set, int *fd)
{
	if (*fd >= 0)
		events_remove(set, *fd);
	close_fd(fd);
}

/*
 * Takes one ready event, without waiting. With one at a time, a handler may free objects that
 * other events of a batch would point to.
 */
static inline bool events_next(int set, struct epoll_event *event)
{
	return epoll_wait(set, event, 1, 0) == 1;
}

/* For poll, which ignores a negative descriptor. */
static inline struct pollfd for_reading(int fd)
{
	return (struct pollfd){ .fd = fd, .events = POLLIN };
}
