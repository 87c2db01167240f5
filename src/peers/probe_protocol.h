/* SPDX-License-Identifier: MIT */
/*
 * Between a worker and its b4ns-probe: a SOCK_SEQPACKET pair, which is the
 * probe's standard input. Neither side waits for the other. When it closes, the
 * probe withdraws, and ends: with its last connection, if the keeper lives on.
 */
#pragma once

#include <stdint.h>

#include "b4ns.h"

#define PROBE_PROGRAM "b4ns-probe"

enum probe_kind {
	/* To the probe. The first message: the container, and what to do for it. */
	PROBE_START,
	PROBE_LISTENER_OPEN,
	PROBE_LISTENER_CLOSED,
	PROBE_RELAY, /* with two descriptors, inside and host: copy between them */
	/* To the worker, with the descriptor of a table (peers.h) that replaces the last. */
	PROBE_SHORTCUTS,
	PROBE_KEEPER, /* to the probe, with a pidfd */
};

#define PROBE_ANNOUNCE 0x1U /* keep TOKEN.json, and answer other probes */
#define PROBE_SHORTCUT 0x2U /* find shortcuts to neighbours */
#define PROBE_FIREWALL 0x4U /* only where a probe reaches the port itself */

struct probe_message {
	uint32_t kind;
	uint32_t flags; /* START */
	/*
	 * START. It comes with the container's /proc/PID and its /proc/PID/net/dev,
	 * which identifies the network namespace, and, with any flag, the neighbours' directory.
	 */
	uint64_t token;
	struct b4ns_endpoint local, host; /* LISTENER; see b4ns_listener_fn */
};
