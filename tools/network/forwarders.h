/* SPDX-License-Identifier: MIT */
/* This user's running pasta and slirp4netns processes, and the namespaces that they serve. */
#pragma once

#include "forwarder_options.h"

struct found_forwarder {
	struct forwarder_options options;
	int netns;	  /* the one that it serves */
	uint64_t command; /* a digest of its command line */
};

struct forwarders {
	struct found_forwarder *list;
	size_t count;
};

/* Call it in the host's namespaces. container is the container's first process. */
int forwarders_find(struct forwarders *forwarders, pid_t container);
void forwarders_free(struct forwarders *forwarders);

/* The one that serves the namespace, or NULL. If several differ, its options count as unknown. */
struct found_forwarder *forwarders_serving(struct forwarders *forwarders, int netns);
