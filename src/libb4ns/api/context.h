/* SPDX-License-Identifier: MIT */
/* The inside of struct b4ns_context. It owns the state of each layer, and the event loop's. */
#pragma once

#include <poll.h>

#include "decision/outbound.h"
#include "filter/syscalls.h"
#include "journal.h"
#include "publish/published.h"
#include "request/container.h"

/* The container's epoll set, and the descriptor that wakes b4ns_context_run. */
#define OTHER_POLL_FDS 2

/* The flags of a context that are not its filter's. */
#define CONTEXT_PROMISES (B4NS_SINGLE_THREADED | B4NS_RELAYED | B4NS_SEES_LOOKUPS)

struct b4ns_context {
	struct container container;
	struct published published;
	struct outbound outbound;

	struct b4ns_journal *journal;
	bool owns_journal; /* then no other context will use it */
	/* It has opened its listeners, and answered what an earlier worker left. */
	bool has_started;
	bool restores_rules; /* the next b4ns_context_set_rules repeats an earlier worker's */
	struct syscall_map syscalls;

	/* The notify descriptors, and then room for OTHER_POLL_FDS. */
	struct pollfd *poll_fds;
	size_t notify_count;
	bool container_has_ended; /* the last notify descriptor has hung up */
	unsigned idle_timeouts;	  /* in a row, with no call between */
	int public_fd;		  /* the epoll set behind b4ns_context_fd, or -1 */
	int checked_notify;	  /* the last that b4ns_context_handle has accepted, or -1 */
};

/* dispatch.c: b4ns_context_handle, for what is known to be a notify descriptor. */
bool context_handle(struct b4ns_context *context, int notify_fd,
		    const struct seccomp_notif *request);
