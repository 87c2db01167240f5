/* SPDX-License-Identifier: MIT */
/*
 * Two calls record the number of the descriptor that they were given: an epoll registration is
 * keyed by the file and that number, and after F_SETFL with O_ASYNC, SIGIO reports it in si_fd.
 * These functions make them while our `sock` has the program's `number` in our own table.
 *
 * switch_flags are those of b4ns_switch_new, of which B4NS_SINGLE_THREADED matters here.
 */
#pragma once

#include <sys/epoll.h>

int epoll_ctl_as(int number, unsigned switch_flags, int set, int op, int sock,
		 struct epoll_event event);
int set_status_flags_as(int number, unsigned switch_flags, int sock, int flags);
