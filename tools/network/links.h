/* SPDX-License-Identifier: MIT */
/* A namespace's links, addresses and routing rules. `netlink` is an rtnetlink socket made there. */
#pragma once

#include "engine/network_helper.h"

struct link {
	int index;
	bool is_veth;
};

/* Only links that are up count: a tunnel module puts one that is down in every namespace. */
struct links {
	bool any_up;   /* other than loopback and b4ns's interface */
	int interface; /* the index of that, or 0 */
	/* The oldest tap's index, or 0: a forwarder makes its own before the container runs. */
	int tap;
	int peer_netnsid;	  /* where the first veth to another namespace leads, or -1 */
	struct link ethernet[32]; /* which leaves out tunnels */
	size_t count;
};

struct subnets {
	struct subnet *list; /* to be freed */
	size_t count;
};

int links_read(int netlink, struct links *links);

/* Whether the namespace of `netlink` knows the namespace `netns` by this id. */
bool links_netns_has_id(int netlink, int netns, int netnsid);

/* Adds the subnets of the veths to info->private_subnets. */
int links_add_subnets(int netlink, const struct links *links, struct network_info *info);

/* Sets *has_selectors if a routing rule depends on something that route_get does not give. */
int links_check_routing_rules(int netlink, bool *has_selectors);

/* Appends the destinations that the namespace delivers to itself: its "local" routing table. */
int links_read_local(int netlink, struct subnets *local);
