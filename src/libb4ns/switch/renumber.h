/* SPDX-License-Identifier: MIT */
/*
 * Calls that remember the descriptor's number, made under the program's number
 * instead of ours: an epoll registration is keyed by it, and O_ASYNC reports
 * it in si_fd.
 */
#pragma once

#include <stdbool.h>
#include <sys/epoll.h>

/* alone: B4NS_SINGLE_THREADED holds. */
int epoll_ctl_as(int number, bool alone, int set, int op, int sock, struct epoll_event event);
int set_status_flags_as(int number, bool alone, int sock, int flags);
