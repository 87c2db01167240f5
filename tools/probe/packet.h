/* SPDX-License-Identifier: MIT */
/*
 * Probes on the container's network, in one address family.
 *
 * A probe is a TCP SYN from a raw socket, with its sender's token in an option.
 * Firewalls see a new connection. The SYN-ACK finds a port that is only bound,
 * so the kernel resets it, and no listener ever has anything to accept.
 */
#pragma once

#include "network.h"

struct packet_sockets {
	int family;
	int tcp;      /* raw: probes, to and from us, and their answers */
	int empty;    /* raw: packets with no payload, which only have an address resolved */
	int reserved; /* bound to the port that probes come from */
	uint16_t port;
};

struct syn {
	struct b4ns_endpoint from, to;
	uint32_t sequence;
};

enum wire_event {
	WIRE_NOTHING,
	PACKET_PROBE,  /* a probe has come, which claims to be from *token */
	WIRE_ANSWERED, /* a SYN-ACK has come: *syn is what it answers */
};

/* Needs CAP_NET_RAW; the rest need nothing. */
int wire_open(struct packet_sockets *wire);

/* Takes a new source port, so that no firewall remembers the next probes as a connection. */
int wire_renew(struct packet_sockets *wire);

/* Sends a probe with a random sequence number, and describes it in *syn. */
int wire_probe(const struct packet_sockets *wire, const struct route *route,
	       const struct b4ns_endpoint *to, uint64_t token, struct syn *syn);
int wire_resolve(const struct packet_sockets *wire, const struct route *route,
		 const struct b4ns_endpoint *to);

/* Reads one packet. Returns an enum wire_event, or -EAGAIN. */
int packet_receive(const struct packet_sockets *wire, struct syn *syn, uint64_t *token);
