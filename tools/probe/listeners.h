/* SPDX-License-Identifier: MIT */
/* The container's own published listeners, and the announcement that is made from them. */
#pragma once

#include "network.h"
#include "peers/announcement.h"

struct listeners {
	/* As the worker sent them: a local address may be a wildcard, and there is no MAC. */
	struct announced open[ANNOUNCEMENT_MAX];
	size_t count;
	/* The last announcement. */
	struct announced *written;
	size_t written_count;
};

/* With a NULL host, the listener has closed. -ENOBUFS at the limit. */
int listeners_set(struct listeners *listeners, const struct b4ns_endpoint *local,
		  const struct b4ns_endpoint *host);

/* Writes the announcement only if it has changed, since writing it wakes every peer. */
int listeners_announce(struct listeners *listeners, const struct network *network, int directory,
		       uint64_t token);
