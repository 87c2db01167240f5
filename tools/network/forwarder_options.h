/* SPDX-License-Identifier: MIT */
/* The command lines of pasta and slirp4netns. */
#pragma once

#include "engine/network_helper.h"

struct forwarder_options {
	struct forwarder
		forwarder;  /* a translation to :: or 0.0.0.0 is to the namespace's address */
	bool maps_gateway;  /* the default gateway's address leads to the host's loopback */
	const char *target; /* in argv: the path of its namespace, or a process id */
};

/* False if it is neither program, or names no namespace. argv is reordered. */
bool options_parse(struct forwarder_options *options, int argc, char **argv);

/* For a network whose forwarder was not found: the addresses that engines usually map. */
void options_assume(struct forwarder *forwarder);

void forwarder_translate(struct forwarder *forwarder, const struct in6_addr *from,
			 const struct in6_addr *to);
