/* SPDX-License-Identifier: MIT */
/*
 * The protocol between a worker and b4ns-network, a short-lived helper that enters the container's
 * network namespace. The helper's standard input is one end of a SOCK_SEQPACKET pair.
 *
 * 1. The worker sends a struct network_request with two descriptors: the namespace, and a file
 *    that holds an array of struct b4ns_rule.
 * 2. The helper finds out what kind of network it is, and makes the container's firewall match the
 *    rules. An empty file means no firewall.
 * 3. It answers with a struct network_info and exits. The answer carries the descriptors of enum
 *    network_fd, with which the worker follows the network without ever entering it.
 */
#pragma once

#include <sys/types.h>

#include "b4ns.h"
#include "base/address.h"
#include "relay/resolvers.h"

#define NETWORK_PROGRAM "b4ns-network"

struct network_request {
	pid_t container;    /* its first process */
	pid_t keeper;	    /* is part of the name of the firewall's table */
	bool dns;	    /* an allow rule leaves the engine's name servers open */
	bool has_table;	    /* there are rules, or have been, so the firewall needs updating */
	bool has_interface; /* its own relay applies the rules to what enters b4ns's interface */
	bool remove_only;   /* remove the firewall, and find out nothing */
};

/* The forwarder sends what is for any address in `from` to the host's address `to`. */
struct translation {
	struct subnet from;
	struct in6_addr to;
};

/* The pasta or slirp4netns that carries the network's packets to the host. */
struct forwarder {
	char unknown[48]; /* why a host socket might not behave as the forwarder does, or "" */
	bool no_tcp, no_udp, no_ipv4, no_ipv6;
	bool has_subnet;
	struct subnet subnet; /* slirp4netns's own, which does not exist outside */
	struct translation translations[8];
	size_t translation_count;
	struct in6_addr name_servers[4]; /* addresses at which it forwards DNS */
	size_t name_server_count;
};

/* Each is in the container's namespace, unless it says HOST or ENGINE (that of the bridge). */
enum network_fd {
	NETWORK_FD_ROUTES, /* rtnetlink, for lookups */

	/* Netlink subscriptions. */
	NETWORK_FD_ROUTE_EVENTS,
	NETWORK_FD_NFTABLES_EVENTS,
	NETWORK_FD_HOST_EVENTS, /* only if the firewall depends on the host's addresses */
	NETWORK_FD_ENGINE_ROUTE_EVENTS,
	NETWORK_FD_ENGINE_NFTABLES_EVENTS,

	NETWORK_FD_ENGINE_ROUTES,

	/* The lists of legacy iptables tables in /proc, whose changes raise no event. */
	NETWORK_FD_IPTABLES,
	NETWORK_FD_IP6TABLES,

	/* For syn_probe.h. */
	NETWORK_FD_RAW_IPV4,
	NETWORK_FD_RAW_IPV6,
	NETWORK_FD_ENGINE_TRACE,

	NETWORK_FDS
};

enum network_kind {
	NETWORK_NONE,	   /* only loopback is up, and perhaps b4ns's interface */
	NETWORK_FORWARDED, /* a forwarder serves this namespace */
	NETWORK_BRIDGED,   /* a veth leads to a namespace that a forwarder serves */
	NETWORK_UNKNOWN,
};

struct network_info {
	enum network_kind kind;
	struct forwarder forwarder;
	int tap;	    /* the index of the forwarder's link, in the namespace that it serves */
	unsigned interface; /* the index of b4ns's interface, or 0 */
	int uplinks[32];    /* the indexes of the links that the engine gave the container */
	size_t uplink_count;
	struct subnet private_subnets[72]; /* where only containers are */
	size_t private_count;
	bool cannot_probe;  /* on a bridge: the engine's namespace lacks our rule for probes */
	bool has_firewall;  /* someone else's */
	bool has_selectors; /* a routing rule depends on more than the destination */
	uint32_t fd_mask;   /* a bit for each enum network_fd that is sent, in that order */
	struct b4ns_error firewall_error; /* empty if the rules are enforced */
	struct b4ns_error error;	  /* if not empty, the rest means nothing */
};

static inline bool network_is_private(const struct network_info *info, const struct in6_addr *ip)
{
	for (size_t i = 0; i < info->private_count; i++)
		if (subnet_contains(&info->private_subnets[i], ip))
			return true;
	return false;
}

/* Runs the helper and waits for it. rules may be NULL. fds gets -1 for each that was not sent. */
int network_helper_run(const struct network_request *request, int netns,
		       const struct b4ns_policy *rules, struct network_info *info,
		       int fds[static NETWORK_FDS], struct b4ns_error *error);
