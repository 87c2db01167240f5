/* SPDX-License-Identifier: MIT */
/* What the command line of a pasta or slirp4netns says about the network that it provides. */
#pragma once

#include "engine/network_helper.h"

struct forwarder_options {
	/* A translation to :: or 0.0.0.0 stands for one to the served namespace's own address. */
	struct forwarder forwarder;
	bool maps_gateway;  /* the default gateway's address leads to the host's loopback */
	const char *target; /* in argv: the path of the served namespace, or a process id */
};

/* False if it is neither program, or names no namespace. argv is reordered. */
bool forwarder_options_parse(struct forwarder_options *options, int argc, char **argv);

/* For a network whose forwarder was not found: the addresses that engines usually map. */
void forwarder_assume_defaults(struct forwarder *forwarder);

/* Adds a translation of one address. */
void forwarder_translate(struct forwarder *forwarder, const struct in6_addr *from,
			 const struct in6_addr *to);
