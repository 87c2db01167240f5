/* SPDX-License-Identifier: MIT */
/* Questions to the host's routing table. *netlink is -1 at first, and the caller's to close. */
#pragma once

#include "address.h"

/* Whether the host would take a connection to this address itself. */
int routing_is_local(int *netlink, const struct in6_addr *ip, bool *local);

/* The index of the interface that leads to the address, or that has it. 0 for none. */
int routing_interface(int *netlink, const struct in6_addr *ip);
