/* SPDX-License-Identifier: MIT */
/* The IP packets on the tun device: UDP, ICMP echo and ICMP errors, in both families. */
#pragma once

#include "base/address.h"

/* Before a payload, for the headers of an ICMP error and of the packet that it quotes. */
#define PACKET_HEADROOM 128
#define PACKET_SIZE_MAX (40 + UINT16_MAX) /* IPv6 does not count its own header */
#define PACKET_DEFAULT_TTL 64
#define ICMP_HEADER_SIZE 8

struct packet {
	int protocol; /* IPPROTO_UDP, or IPPROTO_ICMP in either family */
	/* In an echo, the identifier stands for the container's port, and the other port is 0. */
	struct address source, destination;
	uint8_t ttl, tos;
	uint8_t *payload; /* for ICMP, the whole message */
	size_t length;
};

struct icmp_error {
	struct in6_addr sender;
	uint8_t type, code;
};

/*
 * The device has the largest MTU, but the longest IPv6 datagrams exceed even that. The kernel sends
 * their fragments in order, so only one datagram is put together at a time.
 */
struct reassembly {
	uint32_t id;
	size_t length; /* so far, without the IP header */
	uint8_t bytes[PACKET_HEADROOM + UINT16_MAX];
};

/*
 * Whether the bytes are, or complete, a UDP datagram or an echo request without IP options or other
 * extension headers. Checksums are not checked: no wire lies between. bytes has headroom, and so
 * has the payload, which points into it or into the reassembly.
 */
bool packet_parse(struct packet *packet, uint8_t *bytes, size_t length,
		  struct reassembly *reassembly);

/* Writes the headers in the payload's headroom. Returns the length from *start, or 0 if too long.
 */
size_t packet_build(const struct packet *packet, uint8_t **start);

/* Turns a packet from the container into the ICMP error that quotes it, for packet_build. */
void packet_make_error(struct packet *packet, const struct icmp_error *error);

/* Sets the identifier of an echo request or reply. */
void packet_set_echo_id(const struct packet *packet, uint16_t id);
