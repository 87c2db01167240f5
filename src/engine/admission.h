/* SPDX-License-Identifier: MIT */
/*
 * Whether egress rules can hold for a container, and for those that share its network.
 *
 * On a network, the rules for all but TCP connects are a firewall in the container's
 * namespace. CAP_NET_ADMIN could remove it, and it cannot tell one container from another.
 */
#pragma once

#include "netns_members.h"

struct applicant {
	const char *exemption; /* or NULL: why it is to run without b4ns */
	bool has_network;      /* or may be given one */
	bool running;	       /* it has been admitted before */
	struct status_traits traits;
	struct sharers sharers;
};

/* Fills in the traits that come from a policy. */
void admission_describe_rules(struct status_traits *traits, const struct b4ns_policy *rules);

/* Whether the container's own flags have an allow rule, which asks for host sockets. */
bool admission_asks_to_switch(const struct b4ns_policy *rules);

int admission_check(const struct applicant *applicant, struct b4ns_error *error);
