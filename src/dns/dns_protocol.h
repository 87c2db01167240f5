/* SPDX-License-Identifier: MIT */
/*
 * The protocol between a worker and b4ns-dns, on a SOCK_SEQPACKET pair that is the helper's
 * standard input. The worker sends a request with the descriptors of its container's network
 * namespace and, if it could be opened, root directory. The helper answers once, or exits without
 * an answer if there is nothing to serve.
 *
 * A pod is the containers that share a network namespace. The first binds an abstract Unix socket
 * there, and its worker runs the relay. The others are members: their workers connect to that
 * socket.
 */
#pragma once

#include "relay/resolvers.h"

#define DNS_PROGRAM "b4ns-dns"

/* A request is one of these bytes. */
#define DNS_JOIN 'j'   /* bind the pod's socket and open the relay's, or else connect to it */
#define DNS_FOLLOW 'f' /* a resolv.conf has changed: open the sockets that the relay lacks */

/* The descriptors that come with it: after DNS_JOIN the pod's socket, and then the relay's. */
struct dns_answer {
	bool first; /* in its pod, so this worker runs the relay */
	struct resolvers container;
};
