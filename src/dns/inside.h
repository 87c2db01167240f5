/* SPDX-License-Identifier: MIT */
/* The work of b4ns-dns, for a process that has entered the container's network namespace. */
#pragma once

#include "cli/privileges.h"
#include "network.h"

/* All that it needs there. */
#define DNS_CAPABILITIES                                                                           \
	(CAPABILITY(NET_ADMIN) | CAPABILITY(NET_BIND_SERVICE) | CAPABILITY(DAC_OVERRIDE))

/*
 * Sends the answer to a request of dns_protocol.h on link. netlink is an rtnetlink socket. The
 * caller must then exit, as it keeps copies of the sockets.
 */
int dns_answer_inside(int link, char request, int root, int netlink);
