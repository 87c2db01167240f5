/* SPDX-License-Identifier: MIT */
/*
 * The egress rules as an nftables table in the container's network namespace. It holds for
 * all that no trapped call shows: datagrams, ping, raw IP, and TCP that stays inside.
 *
 * The table is named b4ns-KEEPER-DIGEST, for the container's keeper and for its contents. A new
 * one is complete and in force before the old one goes, and outlives any process of b4ns's.
 */
#pragma once

#include "links.h"

struct firewall {
	const struct survey_request *request;
	const struct b4ns_rule *rules; /* with none, there is no table */
	size_t rule_count;
	bool raw_sockets;    /* the container may be able to make them */
	struct subnets host; /* the host's own addresses */
};

/* Whether the table depends on firewall->host. */
bool firewall_needs_host(const struct firewall *firewall);

/* netlink is a NETLINK_NETFILTER socket of the container's namespace. */
int firewall_update(int netlink, const struct firewall *firewall, const struct survey *survey);

/* Sets survey->has_firewall if another's table has a hook there. */
int firewall_find_others(int netlink, struct survey *survey);
