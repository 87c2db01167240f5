/* SPDX-License-Identifier: MIT */
/* What every call needs to know of the container that made it. */
#pragma once

#include <syslog.h>

#include "journal_header.h"
#include "netns.h"
#include "nshelper/nshelper.h"
#include "pending.h"
#include "socket_state.h"

struct container {
	unsigned flags;		   /* the B4NS_TRAP_ bits of its seccomp filter */
	pid_t pid;		   /* of its first process */
	bool has_udp;		   /* --udp: its UDP sockets may be the host's */
	bool checks_unix_connects; /* the runtime has set a filter for Unix sockets */
	bool has_linux_6_18;	   /* or later: see restart.c */
	struct journal_header *journal;
	struct netns netns;
	struct b4ns_switch *sw;
	struct socket_states sockets;
	struct pending_calls pending;
	struct nshelpers nshelpers;
	int events; /* the epoll set of all that the event loop waits for, but notifications */
	struct {
		b4ns_log_fn *write;
		void *data;
		int max_priority;
	} log;

	/* The state of the layers above, which this one only carries. */
	struct published *published;
	struct outbound *outbound;
};

/* Under a filter that is not ours, listen would open a host port with an early socket. */
static inline bool container_has_early_sockets(const struct container *container)
{
	return (container->flags & B4NS_TRAP_CORE) && (container->flags & B4NS_TRAP_EARLY);
}

/* Whether we make the accepts of published listeners, and so can give them other connections. */
static inline bool container_traps_accept(const struct container *container)
{
	return (container->flags & B4NS_TRAP_CORE) && (container->flags & B4NS_TRAP_ACCEPT);
}

/* A macro, so that the arguments are evaluated only if the message is wanted. */
#define container_log(container, priority, ...)                                                    \
	do {                                                                                       \
		if ((priority) <= (container)->log.max_priority)                                   \
			container_write_log(container, priority, __VA_ARGS__);                     \
	} while (0)

void container_write_log(const struct container *container, int priority, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* Logs which limit the container has reached, and returns -ENOBUFS. */
int container_at_limit(const struct container *container, int limit, const char *what);
