/* SPDX-License-Identifier: MIT */
/* The work inside a container's network: when to enter it, to announce and to probe. */
#pragma once

#include <poll.h>

#include "candidates.h"
#include "listeners.h"

enum {
	AGENT_NETWORK,
	AGENT_DIRECTORY,
	AGENT_WITNESS,
	AGENT_WIRE,
	AGENT_FDS = AGENT_WIRE + 2
};

struct agent {
	/* From PROBE_START. With no flags the agent does nothing. */
	uint32_t flags;
	uint64_t token;
	int process, identity, directory;

	struct pollfd *fds; /* AGENT_FDS of them, in the caller's poll set */
	bool entered;
	bool stale; /* the listeners, the network or the directory have changed */
	int64_t waiting_since, next_entry, next_refresh, next_round, next_burst;
	struct packet_sockets wires[2]; /* IPv6 and IPv4 */
	struct network network;
	struct listeners listeners;
	struct candidates candidates;
	size_t cursor; /* the candidate whose turn it is */
};

/* With host NULL, the listener has closed. */
void agent_set_listener(struct agent *agent, const struct b4ns_endpoint *local,
			const struct b4ns_endpoint *host);

/* Serves the descriptors that are ready and does what is due. Returns when to call it again. */
int64_t agent_run(struct agent *agent);
