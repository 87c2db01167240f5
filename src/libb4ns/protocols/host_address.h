/* SPDX-License-Identifier: MIT */
/*
 * Binding an address of the host, which getsockname has given on a host socket.
 *
 * A container without a network of its own gets the address on its loopback interface, where it
 * is like any mirrored one. On an engine's network that would capture what the container sends to
 * the host, so there the container's own address is bound in its place.
 */
#pragma once

#include "decision/decision.h"

/* Notes the address that getsockname gives for the call's host socket, if it is the host's. */
void host_address_note_shown(const struct call *call, const struct in6_addr *ip);
/* Notes the source of the call's socket after a connect, for a filter without that trap. */
void host_address_note_source(const struct call *call);

/* Runs `bind` so that it accepts a noted address, and records one of the host's. */
int host_address_bind(struct call *call, call_handler *bind);

/* Points a connect at the container's own address, if a socket has that in place of the host's. */
int host_address_redirect(struct call *call);

/*
 * Sets *source to the address that a connect on the host must come from, or to NULL for any.
 * -EADDRNOTAVAIL if the host no longer has the one that the program bound.
 */
int host_address_source(const struct call *call, const struct verdict *verdict,
			const struct in6_addr **source);
