/* SPDX-License-Identifier: MIT */
/*
 * Packets from a container, each after its length in one byte. What b4ns-relay accepts must survive
 * being built and parsed again, and must fit in an ICMP error.
 */
#include <sys/param.h>

#include "fuzz.h"
#include "packet.h"

static struct reassembly reassembly;

static void check_round_trip(struct packet *packet)
{
	struct packet again;
	uint8_t *start;
	size_t length = packet_build(packet, &start);

	assert(packet_parse(&again, start, length, &reassembly));
	assert(again.protocol == packet->protocol && again.ttl == packet->ttl &&
	       again.tos == packet->tos);
	assert(address_equal(&again.source, &packet->source));
	assert(address_equal(&again.destination, &packet->destination));
	assert(again.payload == packet->payload && again.length == packet->length);
}

static void check_packet(const char *bytes, size_t length)
{
	cleanup_free uint8_t *buffer = malloc(PACKET_HEADROOM + length);
	struct packet packet;
	uint8_t *start;

	if (!packet_parse(&packet, memcpy(buffer + PACKET_HEADROOM, bytes, length), length,
			  &reassembly))
		return;
	assert(ip_is_v4(&packet.source.ip) == ip_is_v4(&packet.destination.ip));
	check_round_trip(&packet);
	packet_make_error(&packet,
			  &(struct icmp_error){ .sender = packet.destination.ip, .type = 3 });
	length = packet_build(&packet, &start);
	/* An error never draws another. */
	assert(length > 0 && !packet_parse(&packet, start, length, &reassembly));
}

void fuzz(char *input, size_t size)
{
	reassembly.length = 0;
	for (size_t at = 0; at < size;) {
		size_t length = MIN((uint8_t)input[at], size - at - 1);

		check_packet(input + at + 1, length);
		at += 1 + length;
	}
}
