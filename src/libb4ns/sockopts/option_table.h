/* SPDX-License-Identifier: MIT */
/* What b4ns knows of each socket option, as it applies to a TCP socket. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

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

enum option_kind {
	OPTION_UNTRAPPED,  /* set on most connections: never trapped, always read back */
	OPTION_COPY,	   /* what getsockopt returns, setsockopt takes */
	OPTION_DERIVED,	   /* the same, but once connected the kernel reports values of its own */
	OPTION_BUFFER,	   /* the kernel doubles it, and setting it ends autotuning */
	OPTION_WRITE_ONLY, /* cannot be read, so its value is recorded */
	OPTION_INERT, /* cannot be set on an unconnected TCP socket, or leaves nothing behind */
	OPTION_BLOCKS_SWITCH, /* cannot be carried; reading it tells whether it took effect */
	OPTION_UNREADABLE,    /* can be neither carried nor read */
};

/* Why an option is not carried. */
enum option_why {
	WHY_NONE,
	WHY_INTERFACE,
	WHY_ROUTES,
	WHY_PRIVILEGED,
	WHY_PROGRAM,
	WHY_PROTOCOL,
	WHY_KEYS,
	WHY_UNKNOWN,
};

/* Without pointers, each of which would cost the library a relocation. */
struct option {
	int level, name;
	char text[26];
	enum option_kind kind : 8;
	enum option_why why : 8;
	short usual;	/* for OPTION_UNTRAPPED: the kernel's default, or -1 if it varies */
	bool redirects; /* it can steer a host socket's packets past the policy */
	bool refers;	/* its value holds a pointer or a descriptor of the caller's */
};

/* The quick options come first, and the rest in the order in which they must be set. */
extern const struct option option_table[];
extern const size_t option_count;

const struct option *option_find(int level, int name);

/* The reason in words, or NULL for WHY_NONE. */
const char *option_why_text(enum option_why why);

/* Whether a Unix socket lacks the option, or gives it another meaning than TCP does. */
bool option_needs_tcp(int level, int name);
