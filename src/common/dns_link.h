/* SPDX-License-Identifier: MIT */
/*
 * Between a worker and b4ns-dns: a SOCK_SEQPACKET pair, which is the helper's
 * standard input. The worker sends one byte with two descriptors, the network
 * namespace and, if it could be opened, the root directory of its container. The
 * helper answers once, or just ends if there is nothing to serve.
 *
 * Of the containers in one namespace, a pod, the first holds an abstract Unix
 * name there and runs the relay. The workers of the others connect to that name.
 */
#pragma once

#include "resolvers.h"

#define DNS_PROGRAM "b4ns-dns"

/* It comes with the pod's socket, and for the first container, the relay's after that. */
struct dns_answer {
	bool first;
	struct resolvers hosts; /* never empty */
};
