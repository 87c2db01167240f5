/* SPDX-License-Identifier: MIT */
/*
 * Sockets that SO_BINDTODEVICE or SO_BINDTOIFINDEX ties to the link of b4ns_context_set_interface.
 * That link stands for the host's network, so unlike a tie to any other, this one blocks no switch.
 */
#pragma once

#include "call.h"

/* Whether the call's socket is inside, and tied to that link. */
bool tied_socket_is_on_interface(const struct call *call);

/*
 * Ties a new host socket, so that getsockopt names a link. The program does not choose which: it
 * could steer packets past the policy. It is the one by which the host reaches `to` anyway.
 */
int tied_socket_tie_host(const struct call *call, int host, const struct in6_addr *to,
			 int *routing);

/* For the socket inside that replaces the call's host socket: gives it the tie back. */
int tied_socket_restore(const struct call *call, int inside);
