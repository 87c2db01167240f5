/* SPDX-License-Identifier: MIT */
/*
 * Datagrams of one flow and one length, which wait to be sent together. With UDP_SEGMENT they pass
 * the host's network stack once, and that is most of what a datagram costs.
 */
#pragma once

#include "flows.h"
#include "packet.h"

#define BATCH_BYTES 65000

struct batch {
	const struct port *port;
	struct packet first; /* as for host_socket_send */
	size_t count;
	uint8_t bytes[BATCH_BYTES];
};

/* Takes a copy, unless it returns false. Flush before the port can be closed. */
bool batch_add(struct batch *batch, const struct port *port, const struct packet *packet);
/* A failure drops them. */
void batch_flush(struct batch *batch);
