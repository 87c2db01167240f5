/* SPDX-License-Identifier: MIT */
/*
 * What b4ns knows of each socket option, as it applies to a TCP socket. The seccomp filter, the
 * setsockopt handler and the replay all derive from this table.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Newer than the headers of Linux 5.14, and used outside the table too. */
#ifndef SO_BUF_LOCK
#define SO_BUF_LOCK 72
#endif
#ifndef SO_TXREHASH
#define SO_TXREHASH 74
#endif
#ifndef IP_LOCAL_PORT_RANGE
#define IP_LOCAL_PORT_RANGE 51
#endif

#define OPTION_TABLE_MAX 192

/* How an option gets from the old socket to its replacement. */
enum option_kind {
	/* Most connections set it, so the filter lets it pass and every replay reads it back. */
	OPTION_UNTRAPPED,
	/* setsockopt accepts what getsockopt returns. */
	OPTION_COPY,
	/* Like OPTION_COPY, but once connected the kernel reports a value that it has derived. */
	OPTION_DERIVED,
	/* A buffer size: the kernel doubles it, and setting it turns autotuning off. */
	OPTION_BUFFER,
	/* getsockopt cannot read it, so the value given to setsockopt is recorded. */
	OPTION_WRITE_ONLY,
	/* Nothing to carry: it fails on an unconnected TCP socket, or leaves no state. */
	OPTION_INERT,
	/* It cannot be carried, and blocks the switch if getsockopt shows that it took effect. */
	OPTION_BLOCKS_SWITCH,
	/* It can be neither carried nor read, so any attempt to set it blocks the switch. */
	OPTION_UNREADABLE,
};

/* Why an option blocks the switch. */
enum option_reason {
	REASON_NONE,
	REASON_INTERFACE,
	REASON_ROUTES,
	REASON_PRIVILEGED,
	REASON_PROGRAM,
	REASON_PROTOCOL,
	REASON_KEYS,
	REASON_UNKNOWN,
};

struct socket_option {
	int level, name;    /* as setsockopt takes them */
	const char *symbol; /* such as "SO_MARK"; NULL for OPTION_INERT */
	enum option_kind kind;
	enum option_reason reason;
	int default_value; /* for OPTION_UNTRAPPED: the kernel's, or -1 if a sysctl sets it */
	/* A sysctl gives its default, or the namespace decides which values it takes. */
	bool depends_on_netns;
	bool can_redirect;	/* it can steer a host socket's packets past the policy */
	bool has_pointer_or_fd; /* so its value has a meaning only in the calling process */
};

/* All but the inert options: first the untrapped, then the rest in the order of their replay. */
extern const struct socket_option option_table[];
extern const size_t option_count;

/* NULL for an unknown option. All inert options share one entry, which is not in option_table. */
const struct socket_option *option_find(int level, int name);

/* Whether it is carried by giving setsockopt exactly what getsockopt returned. */
static inline bool option_is_readable(const struct socket_option *option)
{
	return option->kind == OPTION_UNTRAPPED || option->kind == OPTION_COPY ||
	       option->kind == OPTION_DERIVED;
}

/* In these two, NULL stands for an unknown option. */
static inline bool option_is_carried(const struct socket_option *option)
{
	return option && option->reason == REASON_NONE;
}

/* Whether setting it on a new socket has the same outcome in any network namespace. */
static inline bool option_is_same_anywhere(const struct socket_option *option)
{
	return option_is_carried(option) && !option->depends_on_netns;
}

/* The reason in words, or NULL for REASON_NONE. */
const char *option_reason_text(enum option_reason reason);

/* Whether a Unix socket lacks the option, or gives it another meaning than TCP does. */
bool option_needs_tcp(int level, int name);
