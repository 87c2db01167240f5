/* SPDX-License-Identifier: MIT */
/*
 * Admission control: a container runs only if its egress rules can be enforced, and if it leaves
 * those of the other containers in its network namespace enforceable.
 *
 * Whatever is not a trapped TCP connect meets the rules in a firewall in that namespace.
 * CAP_NET_ADMIN could remove the firewall, and it cannot tell one container from another.
 * b4ns's own interface counts as a network once it is shared, since its relay has only one
 * container's rules.
 */
#pragma once

#include "netns_members.h"

struct admission_request {
	const char *exemption; /* why it is to run without b4ns, or NULL */
	bool has_network;      /* or may be given one */
	bool running;	       /* it has been admitted before, and its rules or network changed */
	struct status_traits traits;
	struct netns_members others;
};

/* Fills in the traits that come from a policy. */
void admission_describe_rules(struct status_traits *traits, const struct b4ns_policy *rules);

/* Whether the container's own flags have an --allow, which counts as asking for host sockets. */
bool admission_has_own_allow(const struct b4ns_policy *rules);

/* Refuses a published port that needs an interface, unless the container may get one. */
int admission_check_ports(const struct b4ns_policy *policy, bool may_get_interface,
			  struct b4ns_error *error);

int admission_check(const struct admission_request *request, struct b4ns_error *error);
