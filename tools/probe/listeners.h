/* SPDX-License-Identifier: MIT */
/* The container's published listeners, and the announcement that is made of them. */
#pragma once

#include "peers/announcement.h"
#include "network.h"

struct listeners {
	/* As the worker told them: with wildcards, and no MAC. */
	struct announced open[ANNOUNCEMENT_MAX];
	size_t count;
	struct announced *written;
	size_t written_count;
};

/* With host NULL, the listener has closed. */
int listeners_set(struct listeners *listeners, const struct b4ns_endpoint *local,
		  const struct b4ns_endpoint *host);

/* Writes the announcement if it differs from the last, since that wakes every neighbour. */
int listeners_announce(struct listeners *listeners, const struct network *network, int directory,
		       uint64_t token);
