/* SPDX-License-Identifier: MIT */
/* The addresses of a container's interface, which are copies of the host's. */
#pragma once

#include "base/address.h"

#define INTERFACE_ADDRESSES_MAX 128

/* The container routes UDP for each of these through the device, although they are local. */
struct interface_addresses {
	/*
	 * IPv6 and IPv4. A client on the host's loopback shows with this address. It is one of the
	 * list, or a placeholder if the host has none in that family.
	 */
	struct in6_addr primary[2];
	unsigned link; /* the interface's index in the container */
	size_t count;
	struct in6_addr list[INTERFACE_ADDRESSES_MAX];
};
