/* SPDX-License-Identifier: MIT */
/*
 * What each kind of socket does with each call. An operation returns what a handler does.
 * A socket that is not IP has only listen and setsockopt, since no address of its is looked at.
 */
#pragma once

#include "decision/decision.h"
#include "protocols/set_option.h"

struct socket_ops {
	/* Connects as the policy has decided. */
	int (*connect)(struct call *call, const struct decision *decision);
	/* Connects the socket as it is, to an address that needs no decision. */
	int (*connect_unswitched)(struct call *call);
	/* connect with AF_UNSPEC. */
	int (*disconnect)(struct call *call);

	/* For a bind on a host socket: answers it, or moves the socket inside and returns 0. */
	int (*bind_host_socket)(struct call *call);
	/*
	 * A socket of this kind, with the options of the call's socket, to publish under the rule.
	 */
	int (*new_published_socket)(const struct call *call, const struct publish *rule);

	int (*listen)(struct call *call, int backlog);
	int (*setsockopt)(struct call *call, struct option_call *option);

	/* NULL where the kernel's own answer is right. */
	int (*accept)(struct call *call);
	int (*getsockopt)(struct call *call);
};

/* Indexed by enum socket_kind. */
extern const struct socket_ops socket_ops[];
