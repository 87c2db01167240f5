/* SPDX-License-Identifier: MIT */
/*
 * Whether a bridge network lets a connection out.
 *
 * Between a container and the forwarder stands the engine's firewall, which
 * closes internal networks and holds the user's own rules, in iptables or
 * nftables. Rather than interpret it, we send a SYN from the container. A rule of
 * ours comes last in the engine's namespace: it reports the packet by nftrace,
 * and drops it. So neither the forwarder nor any server sees a probe.
 */
#pragma once

#include "base/address.h"

/* That rule recognises a probe by these. No TCP stack sends a SYN with a window of 0. */
#define SYN_PROBE_SEQUENCE 0x62346e73U
#define SYN_PROBE_WINDOW 0

struct syn_probe {
	uint32_t serial; /* differs between probes, and between containers */
	struct in6_addr source;
	struct address to;
};

enum syn_probe_result {
	SYN_PROBE_UNSEEN,   /* it has not reached our rule */
	SYN_PROBE_DIVERTED, /* it was redirected, or not masqueraded */
	SYN_PROBE_PASSED,
};

/*
 * raw is an IPPROTO_RAW socket in the container's namespace, and trace a netlink socket
 * for NFNLGRP_NFTRACE in the engine's. Our rule is in tools/network/probe_rule.c.
 */
int syn_probe_send(const struct syn_probe *probe, int raw, int trace);
enum syn_probe_result syn_probe_await(const struct syn_probe *probe, int trace, int timeout_ms);
