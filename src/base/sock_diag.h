/* SPDX-License-Identifier: MIT */
/* Asking the kernel which socket it would give a packet to. */
#pragma once

#include "address.h"

/*
 * 1 if a socket in the namespace of `diag`, a NETLINK_SOCK_DIAG socket, would take a new TCP
 * connection or a UDP datagram for this address that came in by that link, and otherwise 0.
 * from is its sender, or all zero. A kernel that lacks tcp_diag or udp_diag finds none.
 */
int sock_diag_has_server(int diag, int protocol, const struct address *from,
			 const struct address *to, unsigned link);
