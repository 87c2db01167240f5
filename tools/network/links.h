/* SPDX-License-Identifier: MIT */
/* A network namespace's links, addresses and routing rules. netlink is a socket of that namespace.
 */
#pragma once

#include "engine/network_helper.h"

struct links {
	bool any; /* one beside loopback is up */
	int tap;  /* the oldest, or 0: a forwarder makes its own before the container runs */
	int peer_netnsid; /* of the first veth that leads to another namespace, or -1 */
	struct link {
		int index;
		bool is_veth;
	} ethernet[32]; /* those that are up. A tunnel carries no Ethernet. */
	size_t count;
};

int links_read(int netlink, struct links *links);

/* Whether netns is the namespace that has this id. */
bool links_is_peer(int netlink, int netnsid, int netns);

/* Adds the subnets of the veths to survey->private. */
int links_add_subnets(int netlink, const struct links *links, struct survey *survey);

/* Sets survey->has_selectors. */
int links_check_rules(int netlink, struct survey *survey);

struct subnets {
	struct subnet *list; /* to be freed */
	size_t count;
};

/* What the namespace delivers to itself. */
int links_read_local(int netlink, struct subnets *local);
