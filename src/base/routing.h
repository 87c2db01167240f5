/* SPDX-License-Identifier: MIT */
/*
 * Lookups in the host's routing table. *netlink is -1 at first: the first lookup opens a socket
 * there, which the caller closes.
 */
#pragma once

#include "address.h"

/* Whether this negative errno from RTM_GETROUTE only means that there is no usable route. */
bool routing_error_is_unreachable(int error);

/* Whether the host would take a connection to this address itself. */
int routing_is_local(int *netlink, const struct in6_addr *ip, bool *local);

/* The index of the interface that leads to the address, or that has it. 0 for none. */
int routing_interface(int *netlink, const struct in6_addr *ip);
