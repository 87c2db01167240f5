/* SPDX-License-Identifier: MIT */
/*
 * Whether a bridge network lets a connection out.
 *
 * Between a container and the forwarder stands the engine's firewall, which
 * closes internal networks and holds the user's own rules, in iptables or
 * nftables. Rather than interpret it, we send a bare TCP ACK from the container,
 * as an ACK scan does, and watch for it on the forwarder's link. Connection
 * tracking takes it for a new flow, so it meets the filters and address
 * translation that a SYN would. The forwarder knows no such connection and
 * discards it: nothing leaves the machine, and no server sees it.
 */
#pragma once

#include "address.h"

/* The sequence number of every probe, by which the kernel picks them out for us. */
#define ACK_PROBE_SEQUENCE 0x62346e73U

struct ack_probe {
	uint32_t serial; /* different for each, and for each container */
	struct in6_addr source;
	struct address to;
};

/* raw is an IPPROTO_RAW socket in the container's namespace, and tap as below. */
int ack_probe_send(const struct ack_probe *probe, int raw, int tap);

/*
 * Watches a packet socket on the forwarder's link. 1: the probe has got there, masqueraded and
 * otherwise unchanged. 0: it has got there changed. -ETIMEDOUT: not in that time.
 */
int ack_probe_await(const struct ack_probe *probe, int tap, int timeout_ms);
