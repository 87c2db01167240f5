/* SPDX-License-Identifier: MIT */
/* A packet for b4ns-probe. One changed bit of a probe's token makes it no probe. */
#include <sys/socket.h>

#include "fuzz.h"
#include "packet.h"

static int pair[2];

void prepare(void)
{
	assert(socketpair(AF_UNIX, SOCK_DGRAM, 0, pair) == 0);
}

static int deliver(int family, const char *packet, size_t size, uint64_t *token)
{
	struct syn syn;

	assert(send(pair[0], packet, size, 0) >= 0);
	return packet_receive(&(struct packet_sockets){ family, pair[1] }, &syn, token);
}

void fuzz(char *input, size_t size)
{
	uint64_t token;

	assert(deliver(AF_INET6, input, size, &token) >= 0);
	if (deliver(AF_INET, input, size, &token) != PACKET_PROBE)
		return;

	const size_t token_at = 4UL * (input[0] & 0xf) + 28;

	if (token_at < size) {
		input[token_at] ^= 1;
		assert(deliver(AF_INET, input, size, &token) != PACKET_PROBE);
	}
}
