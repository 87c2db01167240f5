/* SPDX-License-Identifier: MIT */
/*
 * Between a worker and b4ns-dns: a SOCK_SEQPACKET pair, which is the helper's
 * standard input. The worker sends a request with two descriptors, the network
 * namespace and, if it could be opened, the root directory of its container. The
 * helper answers once, or just ends if there is nothing to serve.
 *
 * Of the containers in one namespace, a pod, the first holds an abstract Unix
 * name there and runs the relay. The workers of the others connect to that name.
 */
#pragma once

#include "resolvers.h"

#define DNS_PROGRAM "b4ns-dns"

/* A request is one of these bytes. */
#define DNS_JOIN 'j'   /* take the pod's name and open the relay's sockets, or connect to it */
#define DNS_FOLLOW 'f' /* a file has changed: open the sockets that the relay lacks */

/* After DNS_JOIN the pod's socket comes with it. The relay's follow, for the first container. */
struct dns_answer {
	bool first;
	struct resolvers containers;
};
