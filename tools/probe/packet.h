/* SPDX-License-Identifier: MIT */
/*
 * The packets that one container's b4ns-probe sends to another's, over the containers' network.
 *
 * A probe is a TCP SYN from a raw socket, with a random sequence number and with its sender's token
 * in an experimental TCP option. Firewalls see a new connection. The peer's kernel answers with a
 * SYN-ACK, which finds a port that is bound but not connecting. So our kernel sends a reset, and
 * the listener never has anything to accept. The peer's b4ns-probe sees the SYN on its own raw
 * socket, and sends a confirmation (confirmation.h).
 */
#pragma once

#include "engine/route.h"

/* The sockets for one address family. Each is negative if it is not open. */
struct packet_sockets {
	int family;
	int tcp;	 /* raw: probes in both directions, and the SYN-ACKs to ours */
	int empty;	 /* raw: packets without a payload, for packet_trigger_resolution */
	int port_holder; /* a TCP socket that is bound to `port` */
	uint16_t port;	 /* from which probes are sent, or 0 */
};

/* Identifies one probe. It is part of a confirmation, and has no padding. */
struct syn {
	struct b4ns_endpoint from, to;
	uint32_t sequence;
};

enum packet_kind {
	PACKET_OTHER,
	PACKET_PROBE,	/* *syn is a probe, which claims to be from *token */
	PACKET_SYN_ACK, /* *syn is what it answers */
};

/* Needs CAP_NET_RAW, which the other functions do not. -EAFNOSUPPORT on a kernel without IPv6. */
int packet_open(struct packet_sockets *sockets, int family);

/* Takes a new source port, so that no firewall takes the next probes for an old connection. */
int packet_renew_port(struct packet_sockets *sockets);

/* Describes the probe in *syn, even if it cannot be sent. */
int packet_send_probe(const struct packet_sockets *sockets, const struct route *route,
		      const struct address *to, uint64_t token, struct syn *syn);

/* Sends an empty IP packet, which makes the kernel resolve the address by ARP or NDP. */
int packet_trigger_resolution(const struct packet_sockets *sockets, const struct route *route,
			      const struct in6_addr *to);

/* Reads one packet. Returns an enum packet_kind, or a negative errno such as -EAGAIN. */
int packet_receive(const struct packet_sockets *sockets, struct syn *syn, uint64_t *token);
