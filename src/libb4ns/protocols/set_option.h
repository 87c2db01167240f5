/* SPDX-License-Identifier: MIT */
/*
 * What setsockopt does on every kind of socket: record the option for a later switch, and keep
 * some options off host sockets.
 *
 * The level and the name are in registers. So an option that is harmless on a host socket has no
 * race to lose, and the kernel runs the call, with the caller's own capabilities.
 */
#pragma once

#include "request/call.h"

enum option_recording {
	RECORD_NEVER,	/* the socket will not be replaced, or can be asked for the option */
	RECORD_ALWAYS,	/* the call fails if the option cannot be recorded */
	RECORD_IF_ROOM, /* past a limit the call succeeds, but the socket cannot be replaced */
};

struct option_call {
	int level, name;
	unsigned traits;   /* from b4ns_sockopts_classify */
	bool is_harmless;  /* on any socket, whatever another task changes meanwhile */
	int recorded_name; /* as a rule, `name` */
};

/* Returns what a handler does. */
int set_option(const struct call *call, const struct option_call *option,
	       enum option_recording recording);
/* Has a namespace helper make the call, so that it is recorded only if it succeeds. */
int set_option_from_copy(const struct call *call, const struct option_call *option,
			 enum option_recording recording);
