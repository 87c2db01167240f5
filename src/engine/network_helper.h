/* SPDX-License-Identifier: MIT */
/*
 * What b4ns-network finds in a container's network namespace, and the
 * messages between it and a worker.
 *
 * The helper's standard input is a SOCK_SEQPACKET pair. The worker sends a
 * request with the namespace and a file of struct b4ns_rule. The helper brings
 * the container's firewall in line with that file, answers once, and ends.
 */
#pragma once

#include <sys/types.h>

#include "b4ns.h"
#include "base/address.h"
#include "dns/resolvers.h"

#define SURVEY_PROGRAM "b4ns-network"

struct survey_request {
	pid_t container; /* its first process */
	pid_t keeper;	 /* names the firewall's table */
	bool dns;	 /* an allow rule leaves the engine's name servers open */
	bool has_table;	 /* there are rules, or have been */
	bool leaving;	 /* only remove the firewall */
};

/* The addresses of a subnet that a forwarder turns into one of the host's. */
struct translation {
	struct subnet from;
	struct in6_addr to;
};

/* The pasta or slirp4netns that carries the network's packets to the host. */
struct forwarder {
	char unknown[48]; /* names an option whose effect a host socket would not have, or is "" */
	bool no_tcp, no_udp, no_ipv4, no_ipv6;
	bool has_subnet;
	struct subnet subnet; /* slirp4netns's own, which does not exist outside */
	struct translation translations[8];
	size_t translation_count;
	struct in6_addr name_servers[4]; /* addresses at which it forwards DNS */
	size_t name_server_count;
};

/* Each is in the container's namespace, or with ENGINE in that of its bridge. */
enum survey_fd {
	SURVEY_ROUTES, /* rtnetlink, for questions */
	SURVEY_ROUTE_EVENTS,
	SURVEY_NFTABLES_EVENTS,
	SURVEY_HOST_EVENTS, /* the host's routes, if the firewall depends on its addresses */
	SURVEY_ENGINE_ROUTE_EVENTS,
	SURVEY_ENGINE_NFTABLES_EVENTS,
	SURVEY_ENGINE_ROUTES,
	SURVEY_IPTABLES, /* the names of the legacy tables, which have no events */
	SURVEY_IP6TABLES,
	SURVEY_RAW_IPV4, /* these three are for syn_probe.h */
	SURVEY_RAW_IPV6,
	SURVEY_ENGINE_TRACE,
	SURVEY_FDS
};

struct survey {
	enum {
		NETWORK_NONE,	   /* only loopback is up */
		NETWORK_FORWARDED, /* a forwarder serves this namespace */
		NETWORK_BRIDGED,   /* a veth leads to a namespace that a forwarder serves */
		NETWORK_UNKNOWN,
	} kind;
	struct forwarder forwarder;
	int tap;       /* the forwarder's link, in the namespace that it serves */
	int exits[32]; /* the container's links that the engine gave it */
	size_t exit_count;
	struct subnet private[72]; /* its networks of containers */
	size_t private_count;
	bool cannot_probe;  /* on a bridge: the engine's namespace lacks our rule for probes */
	bool has_firewall;  /* someone else's */
	bool has_selectors; /* a routing rule depends on more than the destination */
	uint32_t fds;	    /* a bit for each enum survey_fd that comes with it, in that order */
	struct b4ns_error firewall_error; /* empty if the rules hold */
	struct b4ns_error error;	  /* if not empty, the rest means nothing */
};

/* Runs the helper. fds gets -1 for each that the survey lacks. With NULL rules there are none. */
int survey_take(struct survey *survey, int fds[static SURVEY_FDS], int netns,
		const struct survey_request *request, const struct b4ns_policy *rules,
		struct b4ns_error *error);
