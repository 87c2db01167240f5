/* SPDX-License-Identifier: MIT */
/*
 * The relay's UDP and ping sockets on the host. None is connected: as natively, one port of the
 * container has one port on the host, whichever peers it talks to. Only a packet's destination, TTL
 * and TOS reach the kernel, never a control message of the container's.
 */
#pragma once

#include "packet.h"
#include "policy/policy.h"

/*
 * These two return a descriptor. A UDP socket has this port if that is free and not privileged. A
 * ping socket is bound to `source`, unless that is the wildcard.
 */
int host_socket_open(int protocol, bool v4, uint16_t port, const struct in6_addr *source);
/* *domain is AF_INET6 for a socket of both families. */
int host_socket_publish(const struct publish *rule, int *domain);

/*
 * To the packet's destination. If its source is the wildcard, the host's routes choose one. The
 * payload is that of `count` datagrams, each of the packet's length.
 */
int host_socket_send(int sock, int domain, const struct packet *packet, size_t count);

/*
 * Receives into packet->payload, which has room for any, and fills in all but the protocol and the
 * destination's port.
 */
int host_socket_receive(int sock, struct packet *packet);

/*
 * The same for the packet that a queued error is about, of which it knows only the destination.
 * Returns 1 if that is an ICMP error to pass on, and 0 for another kind.
 */
int host_socket_receive_error(int sock, struct packet *packet, struct icmp_error *error);
