/* SPDX-License-Identifier: MIT */
/*
 * Keeping a UDP socket of the host away from the host's loopback.
 *
 * seccomp cannot see a datagram's address, so such a socket is confined by the kernel or not at
 * all. It is bound to one interface, through which loopback is not reached, and which its holder
 * can undo only by a disconnect. A locked socket filter drops whatever comes from a loopback
 * address. But for IPv4 the kernel lets an IP_PKTINFO control message name another interface, so
 * a hostile program can still send to the host's loopback, though it gets no answer.
 */
#pragma once

#include "decision/outbound.h"

/* `interface` may be 0 or a negative errno from looking for one, which makes this fail. */
int udp_confine(int sock, int interface);
/* For a socket that is to be published. On all addresses or on loopback, it cannot be confined. */
int udp_confine_published(struct outbound *outbound, int sock, int domain,
			  const struct publish *rule);

/* The interface for a socket with no peer, 0 if the host has none, or a negative errno. */
int udp_default_interface(struct outbound *outbound, int domain);

/* Whether the option would loosen the confinement, so that a host socket only seems to take it. */
bool udp_option_is_withheld(int level, int name);
int udp_clear_withheld_options(int sock);
