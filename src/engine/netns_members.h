/* SPDX-License-Identifier: MIT */
/* The other containers in a network namespace, as their status entries describe them. */
#pragma once

#include <stdbool.h>
#include <time.h>

#include "worker/status.h"

struct netns_members {
	pid_t any_pid;	     /* the first process of one of them, or 0 if there are none */
	bool net_admin;	     /* one has CAP_NET_ADMIN */
	bool pasta_ports;    /* one has taken ports from pasta */
	bool has_interface;  /* one has an interface of b4ns's */
	bool has_names;	     /* one has egress rules by name */
	bool restricted;     /* one has egress rules */
	bool other_rules;    /* one's own rules differ from those in `ours` */
	bool already_served; /* another keeper serves the container of `pid` itself */
	struct timespec directory_mtime; /* for netns_members_refresh */
};

/* Finds those that share the namespace of the container whose first process is pid. */
void netns_members_of_process(struct netns_members *members, const struct status_traits *ours,
			      pid_t pid);

/* Finds those in the namespace whose nsfs file has this inode number. With 0 there are none. */
void netns_members_of_inode(struct netns_members *members, const struct status_traits *ours,
			    uint64_t netns);

/* Repeats netns_members_of_process if a status entry has been added or removed since. */
void netns_members_refresh(struct netns_members *members, const struct status_traits *ours,
			   pid_t pid);

/* Whether a firewall enforces egress rules in the network of a container that has this id. */
bool netns_members_have_firewall(const char *id);
