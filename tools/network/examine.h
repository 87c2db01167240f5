/* SPDX-License-Identifier: MIT */
/* Finding out what kind of network a container has, and opening what its worker needs there. */
#pragma once

#include "forwarders.h"

/*
 * Fills in all of the survey and its descriptors that does not concern nftables in the
 * container. Call it in the container's namespace, which is `netns`; it may visit another.
 */
int examine_network(struct survey *survey, int fds[static SURVEY_FDS], int netns,
		    struct forwarders *forwarders);
