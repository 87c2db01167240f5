/* SPDX-License-Identifier: MIT */
/*
 * A SYN-ACK shows that somebody has an address, but not who: two networks may
 * use one subnet. So whoever receives a probe says so outside the network, in
 * a datagram to the sender's TOKEN.sock, where no container can write.
 * The neighbours' directory must be the current one.
 */
#pragma once

#include "packet.h"

/* Many to a datagram, since a socket may queue as few as ten. */
#define TESTIMONY_MAX 64

struct testimony {
	uint64_t witness, count;
	struct syn seen[TESTIMONY_MAX];
};

int witness_open(uint64_t token);

/* Sends what has been seen, if anything, and empties the list. The next probe makes up a loss. */
void witness_tell(int sock, uint64_t prober, struct testimony *testimony);
bool witness_hear(int sock, struct testimony *testimony);
