/* SPDX-License-Identifier: MIT */
/* Finds out what kind of network a container has, and opens the sockets that its worker needs. */
#pragma once

#include "forwarders.h"
#include "links.h"

/*
 * Fills in info and fds, except for what concerns the container's nftables. Call it in the
 * container's namespace, which is `netns`. It may enter the engine's for a while.
 */
int topology_discover(struct network_info *info, int fds[static NETWORK_FDS], int netns,
		      struct forwarders *forwarders);

/*
 * Decides about each address of a private subnet that the forwarder maps too, or that the host has
 * too. On an engine's bridge it is a container's or the gateway's, since no packet for that subnet
 * leaves the bridge. Any other bridge may be the host's own, and the address then counts as `host`.
 */
void topology_resolve_overlaps(struct network_info *info, struct subnets *host);
