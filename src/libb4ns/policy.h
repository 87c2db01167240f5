/* SPDX-License-Identifier: MIT */
/* The rules, and the pure functions that turn a call's address into a verdict. */
#pragma once

#include "address.h"
#include "b4ns.h"

#define POLICY_PUBLISH_MAX 4096
#define POLICY_IGNORE_MAX 4096

/* One published port; a range is a run of these. */
struct publish {
	struct address host;
	bool both_families; /* no host address was given; host.ip is :: */
	uint16_t port;	    /* in the container */
	int reservation;    /* see ports.c; -1 until reserved */
};

struct b4ns_policy {
	struct publish *publishes;
	size_t publish_count;
	struct subnet *ignored;
	size_t ignored_count;
	bool ignore_auto; /* "auto" was given; it also holds while nothing is */
	bool ignore_bind;
};

/* What is true of the container at the moment of a call. */
struct own_network {
	const struct own_address {
		struct in6_addr ip;
		struct subnet subnet; /* on a point-to-point link, the peer's */
	} * addresses;
	size_t count;
	/* What the runtime knows of the destination. */
	struct {
		int kind; /* B4NS_SHORTCUT_ */
		struct address to;
	} shortcut;
};

struct verdict {
	enum {
		VERDICT_INSIDE,
		VERDICT_HOST
	} kind;
	struct address to;	       /* for VERDICT_HOST */
	const struct publish *publish; /* if `to` is a published port */
	const char *reason;
	bool needs_source; /* `to` is loopback, but the call must not arrive from there */
};

/* Whether the address is the container itself. */
bool policy_is_local(const struct own_network *own, const struct in6_addr *ip);

/*
 * listener is the rule under which the container itself holds a host socket
 * for this destination, if it does. That and a local shortcut are the only
 * ways to the host's loopback.
 */
struct verdict policy_connect(const struct b4ns_policy *policy, const struct own_network *own,
			      const struct publish *listener, const struct address *to, int domain);
struct verdict policy_bind(const struct b4ns_policy *policy, const struct address *local,
			   bool v6only);

/* Where the host reaches a listener: an address that the rule's reservation covers. */
struct address policy_listener_address(const struct publish *rule, bool v4);

bool policy_publishes(const struct b4ns_policy *policy, uint16_t port);
/* The rule that covers a host socket's local address, or NULL. */
const struct publish *policy_find_host(const struct b4ns_policy *policy,
				       const struct address *host);
