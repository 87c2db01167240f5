/* SPDX-License-Identifier: MIT */
/* A running pasta or rootlessport, which can be stopped and started again. */
#pragma once

#include "b4ns.h"
#include "mappings.h"

enum forwarder_ports {
	ALL_PORTS,
	NO_TCP_PORTS
};

struct forwarder {
	struct mappings *mappings;
	int process; /* a pidfd, or -1 while none runs */

	/* Returns once it is ready, and sets `process` unless it would have nothing to do. */
	int (*start)(struct forwarder *forwarder, enum forwarder_ports ports,
		     struct b4ns_error *error);
	void (*ask_to_exit)(struct forwarder *forwarder);
};

/*
 * Each stands in for the real program at `path`, and returns only if that is still to be executed,
 * with the arguments and descriptors that Podman gave. words follow argv[0].
 */
void pasta_stand_in(const char *path, const char *const *words);
void rootlessport_stand_in(const char *path, const char *const *words);
