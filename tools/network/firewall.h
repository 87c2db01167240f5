/* SPDX-License-Identifier: MIT */
/*
 * The egress rules as an nftables table in the container's network namespace. It covers what no
 * trapped call shows: datagrams, ping, raw IP, and TCP that is not switched.
 *
 * The table is named b4ns-KEEPER-DIGEST, for the keeper's pid and the table's contents. A new one
 * is complete and hooked before the old one is deleted. It stays if b4ns's processes die.
 */
#pragma once

#include "links.h"

struct firewall {
	const struct network_request *request;
	const struct b4ns_rule *rules; /* with none, there is no table */
	size_t rule_count;
	bool raw_sockets;    /* the container may be able to make them */
	struct subnets host; /* the host's own addresses */
};

/* Whether the table depends on firewall->host. */
bool firewall_needs_host(const struct firewall *firewall);

/* netlink is a NETLINK_NETFILTER socket of the container's namespace. */
int firewall_update(int netlink, const struct firewall *firewall, const struct network_info *info);

/* Sets info->has_firewall if a table that is not b4ns's has a hook there. */
int firewall_find_others(int netlink, struct network_info *info);
