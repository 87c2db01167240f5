/* SPDX-License-Identifier: MIT */
/*
 * The protocol by which one b4ns-probe confirms another's probes.
 *
 * A SYN-ACK shows that something has an address, but not which container: two networks may use the
 * same subnet. So the receiver of a probe (packet.h) reports it outside the containers' network,
 * where no container can forge the report. It sends a struct confirmation, cut off after `count`
 * entries, to the Unix datagram socket TOKEN.sock of the token in the probe. Nothing is answered or
 * sent again: the next probe makes up for a loss.
 *
 * The current directory must be the peers' directory, whose path may be too long for a sockaddr_un.
 */
#pragma once

#include "packet.h"

/* They are batched, because a Unix socket may queue as few as ten datagrams. */
#define CONFIRMATION_MAX 64

struct confirmation {
	uint64_t sender; /* the token of the container that received the probes */
	uint64_t count;
	struct syn seen[CONFIRMATION_MAX];
};

/* Returns a socket that is bound to this token's file. */
int confirmation_open(uint64_t token);

/* Sends the batch, unless it is empty, to the token that sent the probes. Empties it. */
void confirmation_flush(int sock, uint64_t prober, struct confirmation *batch);

/* False if nothing is queued. A malformed datagram is received as an empty batch. */
bool confirmation_receive(int sock, struct confirmation *batch);
