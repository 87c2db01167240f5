/* SPDX-License-Identifier: MIT */
/* Asks the container's kernel which socket a datagram would reach. */
#pragma once

#include "base/address.h"

/* Whether a UDP socket takes it. diag is a NETLINK_SOCK_DIAG socket of the container's namespace.
 */
bool inside_socket_takes(int diag, const struct address *source, const struct address *destination);
