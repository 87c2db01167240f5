/* SPDX-License-Identifier: MIT */
/*
 * Decides, for one destination, whether a host socket would reach the same place as the
 * container's own network does. Whatever is not known to be the same stays on that network.
 */
#pragma once

#include "network_helper.h"

struct cached_path {
	uint64_t generation;
	struct address to;
	int type;
	struct b4ns_path path;
};

struct paths {
	struct network_info network;
	int fds[NETWORK_FDS];
	const char *left_alone; /* why nothing is switched, whatever the routes say; or NULL */
	bool dns;		/* as in struct network_request */
	uint32_t probe_serial;
	uint64_t generation; /* cache entries of any other are stale */
	struct cached_path cache[64];
};

/* The network must have a link other than loopback. type is SOCK_STREAM or SOCK_DGRAM. */
int paths_find(struct paths *paths, const struct address *to, int type, struct b4ns_path *path);

/* The same for the outside as a whole, which is closed only if it is for both IPv4 and IPv6. */
int paths_find_outside(struct paths *paths, int type, struct b4ns_path *path);

static inline void paths_flush_cache(struct paths *paths)
{
	paths->generation++;
}
