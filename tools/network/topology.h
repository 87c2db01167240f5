/* SPDX-License-Identifier: MIT */
/* Finding out what kind of network a container has, and opening what its worker needs there. */
#pragma once

#include "forwarders.h"
#include "links.h"

/*
 * Fills in all of the survey and its descriptors that does not concern nftables in the
 * container. Call it in the container's namespace, which is `netns`; it may visit another.
 */
int examine_network(struct survey *survey, int fds[static SURVEY_FDS], int netns,
		    struct forwarders *forwarders);

/*
 * Settles what an address on one of the container's bridges is, if the forwarder maps it or
 * the host has it too. On an engine's bridge it is a container's or the gateway's, since nothing
 * leaves that subnet. Any other bridge may be the host's.
 */
void examine_overlaps(struct survey *survey, struct subnets *host);
