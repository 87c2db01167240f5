/* SPDX-License-Identifier: MIT */
/*
 * Peer discovery, inside the container's network namespace: announcing its listeners, confirming
 * the probes of peers, and checking which of their listeners it can reach.
 */
#pragma once

#include <poll.h>

#include "candidates.h"
#include "listeners.h"

enum {
	DISCOVERY_NETLINK,	 /* changes of links, addresses and routes */
	DISCOVERY_INOTIFY,	 /* changes in the peers' directory */
	DISCOVERY_CONFIRMATIONS, /* our TOKEN.sock */
	DISCOVERY_IPV4,		 /* the raw TCP sockets */
	DISCOVERY_IPV6,
	DISCOVERY_FDS
};

struct discovery {
	struct pollfd *fds; /* DISCOVERY_FDS of them, in the caller's poll set */

	/* From PROBE_START. Without flags, there is nothing to do. */
	uint32_t flags;
	uint64_t token;
	int proc_dir, netns_id, peers_dir;

	bool entered;	       /* the container's network namespace */
	int64_t first_attempt; /* to enter it, or 0 */
	int64_t next_attempt;

	bool stale; /* the listeners, the network or the directory have changed */
	int64_t next_refresh;
	struct network network;
	struct listeners listeners;

	struct packet_sockets ipv4, ipv6;
	struct candidates candidates;
	size_t cursor; /* the next candidate to check, modulo their number */
	int64_t next_round, next_burst;
};

/* With a NULL host, the listener has closed. */
void discovery_set_listener(struct discovery *discovery, const struct b4ns_endpoint *local,
			    const struct b4ns_endpoint *host);

/* Reads the descriptors that have revents, and does what is due. Returns when to call it again. */
int64_t discovery_run(struct discovery *discovery);
