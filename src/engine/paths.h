/* SPDX-License-Identifier: MIT */
/*
 * Which destinations of a surveyed network a host socket would reach in the
 * same way. All that is not known to be the same stays on that network.
 */
#pragma once

#include "network_helper.h"

struct paths {
	struct survey survey;
	int fds[SURVEY_FDS];
	const char *left_alone; /* or NULL: why nothing is switched, whatever the routes say */
	bool dns;		/* as in struct survey_request */
	uint32_t probe_serial;
	uint64_t generation; /* of the entries in the cache that count */
	struct cached_path {
		uint64_t generation;
		struct address to;
		int type;
		struct b4ns_path path;
	} cache[64];
};

/* For a network that has a link. */
int paths_find(struct paths *paths, const struct address *to, int type, struct b4ns_path *path);
/* The same for the outside as a whole, which is open if it is for either family. */
int paths_find_outside(struct paths *paths, int type, struct b4ns_path *path);

static inline void paths_forget(struct paths *paths)
{
	paths->generation++;
}
