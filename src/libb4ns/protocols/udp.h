/* SPDX-License-Identifier: MIT */
/*
 * UDP sockets of the host.
 *
 * A datagram's address is out of the filter's sight, so such a socket is
 * confined by the kernel or not at all. It is bound to one interface, which
 * its holder cannot undo but by a disconnect, and loopback is not reached through that. A locked
 * socket filter drops whatever comes from a loopback address. But for IPv4 the
 * kernel lets an IP_PKTINFO control message name another interface, so a
 * hostile program can still send, unanswered, to the host's loopback.
 */
#pragma once

#include "decision/decision.h"

/* With --udp, answers a socket call that is made in the container's network namespace. */
int udp_socket(struct call *call);
int udp_connect(struct call *call, struct plan *plan);
/* For a host socket. A disconnect would free it from its interface, so it is replaced instead. */
int udp_disconnect(struct call *call);

/* For an outbound host socket: binds it if it can stay, or brings it inside for the caller to. */
int udp_bind_outbound(struct call *call, const struct address *local);

/* Confines a socket that is to be published. On all addresses or on loopback, it cannot be. */
int udp_confine_published(const struct call *call, int sock, const struct publish *rule);

/* After a replay: copies the options that TCP lacks, and clears those withheld in that place. */
int udp_copy_options(int from, int to, enum place place);
/* Whether a host socket only pretends to take the option. */
bool udp_withholds(int level, int name);
bool udp_names_interface(int level, int name);
