/* SPDX-License-Identifier: MIT */
/*
 * Changes to a container's links, addresses, routes and routing rules. `netlink` is an rtnetlink
 * socket of its namespace. A change that another container there has made already succeeds.
 */
#pragma once

#include <linux/fib_rules.h>
#include <linux/rtnetlink.h>

#include "base/netlink.h"

/* The priorities of our routing rules. The kernel's rule for the main table follows them. */
enum {
	PRIORITY_DNS = 53,
	PRIORITY_OWN_UDP,
	PRIORITY_LOCAL, /* the kernel's own rule, moved from 0 */
	PRIORITY_OTHER_LINKS,
	PRIORITY_NO_TCP,
};

int change_apply(int netlink, union netlink_request *request);

int change_link_up(int netlink, int link);

/* type is RTM_NEWADDR or RTM_DELADDR. */
int change_address(int netlink, uint16_t type, int link, const struct subnet *address);

/* An address that no real destination has, for loopback. */
struct in6_addr change_placeholder(bool v4);
int change_add_placeholder(int netlink, bool v4);

/* Starts a unicast route with no gateway. type is RTM_NEWROUTE or RTM_DELROUTE. */
struct rtmsg *change_begin_route(union netlink_request *request, uint16_t type, uint8_t table,
				 int link, const struct subnet *to);

/* Starts a rule that looks up a table, or with RT_TABLE_UNSPEC one that fails with ENETUNREACH. */
struct fib_rule_hdr *change_begin_rule(union netlink_request *request, int family, uint8_t protocol,
				       uint32_t priority, uint8_t table);

/* The destination of a default route. */
static inline struct subnet subnet_everything(bool v4)
{
	return (struct subnet){ .ip = ip_any(v4), .bits = v4 ? IPV4_PREFIX_BITS : 0 };
}
