/* SPDX-License-Identifier: MIT */
/*
 * The protocol between a worker and its b4ns-probe.
 *
 * The probe's standard input is one end of a SOCK_SEQPACKET pair. Each packet is a struct
 * probe_message, with descriptors in SCM_RIGHTS. Nothing is answered, and neither side blocks.
 *
 * From the worker:
 *   PROBE_START            The first message: flags, token, and the descriptors of enum
 *                          probe_start_fd. Without flags, the probe only relays.
 *   PROBE_KEEPER           The second, with a pidfd of the keeper.
 *   PROBE_LISTENER_OPEN    A published listener serves `local` on `host`; see b4ns_listener_fn.
 *   PROBE_LISTENER_CLOSED  The one for `local` has closed.
 *   PROBE_RELAY            With two sockets, inside and host: copy between them.
 *
 * From the probe:
 *   PROBE_SHORTCUTS        With a table (see shortcuts.h) that replaces the last. Without a
 *                          descriptor, it withdraws every shortcut.
 *
 * When the worker's end closes, the probe removes the token's files. While the keeper lives it
 * goes on relaying the connections that it has, and then it exits.
 */
#pragma once

#include <stdint.h>

#include "b4ns.h"

#define PROBE_PROGRAM "b4ns-probe"

enum probe_kind {
	PROBE_START,
	PROBE_LISTENER_OPEN,
	PROBE_LISTENER_CLOSED,
	PROBE_RELAY,
	PROBE_SHORTCUTS,
	PROBE_KEEPER,
};

#define PROBE_ANNOUNCE 0x1U /* keep TOKEN.json up to date, and confirm the probes of peers */
#define PROBE_SHORTCUT 0x2U /* find shortcuts to peers */
#define PROBE_FIREWALL 0x4U /* but only to a port that a SYN gets through to */

enum probe_start_fd {
	PROBE_FD_PROC_DIR,  /* /proc/PID of the container's first process */
	PROBE_FD_NETNS_ID,  /* its net/dev, whose inode identifies the network namespace */
	PROBE_FD_PEERS_DIR, /* sent only with flags */
	PROBE_START_FDS
};

struct probe_message {
	uint32_t kind;
	uint32_t flags;
	uint64_t token;
	struct b4ns_endpoint local, host;
};
