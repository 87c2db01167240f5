/* SPDX-License-Identifier: MIT */
/* The rules, and the pure functions that turn a call's address into a verdict. */
#pragma once

#include "b4ns.h"
#include "base/address.h"
#include "egress.h"

#define POLICY_PUBLISH_MAX 4096
#define POLICY_IGNORE_MAX 4096
#define POLICY_TARGETS_MAX 4096

/* One published port; a range is a run of these. */
struct publish {
	struct address host;
	bool both_families; /* no host address was given; host.ip is :: */
	bool udp;
	uint16_t port;	 /* in the container */
	int reservation; /* see ports.h; -1 until reserved */
	char *path;	 /* or NULL: a Unix socket in place of `host` */
	bool linked;	 /* the path was given through a symbolic link */
};

/* One target of a service. A route is all that have the same service. */
struct target {
	struct address service, to;
	char *path; /* or NULL: a Unix socket in place of `to` */
	bool linked;
};

struct b4ns_policy {
	struct publish *publishes;
	size_t publish_count;
	struct subnet *ignored;
	size_t ignored_count;
	struct target *targets;
	size_t target_count;
	struct egress egress;
	struct {
		size_t publishes, targets, rules;
	} defaults; /* how many of each came before b4ns_policy_end_defaults */
	struct settings {
		bool ignore_auto; /* "auto" was given; it also holds while nothing is */
		bool ignore_bind;
		bool udp;
		struct in6_addr outbound[2]; /* IPv6 and IPv4; all zero for none */
	} settings;
};

/* What is true at the moment of a connect. */
struct own_network {
	/* The container's addresses. */
	const struct own_address {
		struct in6_addr ip;
		struct subnet subnet; /* on a point-to-point link, the peer's */
	} * addresses;
	size_t count;
	/* What the runtime knows of the destination. */
	struct {
		int kind; /* B4NS_SHORTCUT_ */
		struct address to;
		bool is_host;
	} shortcut;
	struct b4ns_path path;
	bool closed;  /* the engine has closed the way out; known only where it matters */
	bool is_host; /* the destination is the host's; known only if policy_names_host */
	bool udp;
	unsigned target_index; /* which target of a route to take, modulo their number */
};

struct verdict {
	enum {
		VERDICT_INSIDE,
		VERDICT_HOST,
		VERDICT_UNIX,
		VERDICT_REFUSE,
	} kind;
	struct address to;	       /* for VERDICT_HOST */
	const struct publish *publish; /* if it leads to a published port */
	const char *reason;	       /* static */
	bool needs_source; /* `to` is loopback, but the call must not arrive from there */
	const struct in6_addr *source; /* or NULL: --outbound-addr */
	const char *path;	       /* for VERDICT_UNIX */
	const char *rule;	       /* or NULL: the egress rule that decided */
	unsigned route, targets;       /* of a route: its first target's index, and their number */
};

/* Drops what was added after there were this many of each. */
void policy_truncate(struct b4ns_policy *policy, const struct b4ns_policy *counts);

/*
 * For a policy that was made while the container ran, and could plant a link:
 * -EINVAL if one has led it to a path that none had led `trusted` to.
 */
int policy_check_links(const struct b4ns_policy *policy, const struct b4ns_policy *trusted,
		       struct b4ns_error *error);
/* The same question for one path. A successor reads its rules again, and keeps such a one. */
bool policy_is_misled(const struct b4ns_policy *policy, const struct b4ns_policy *trusted,
		      const char *path);

/* The published ports that are in force. */
size_t policy_published(const struct b4ns_policy *policy);
unsigned policy_route_traps(const struct b4ns_policy *policy);
bool policy_names_host(const struct b4ns_policy *policy);
/* The --outbound-addr of that family, or NULL. */
const struct in6_addr *policy_outbound(const struct b4ns_policy *policy, bool v4);

/* Whether the address is the container itself. */
bool policy_is_local(const struct own_network *own, const struct in6_addr *ip);

/*
 * listener is the rule under which the container itself holds a host socket
 * for this destination, if it does. That, a local shortcut and a route are the
 * only ways to the host's loopback.
 */
struct verdict policy_connect(const struct b4ns_policy *policy, const struct own_network *own,
			      const struct publish *listener, const struct address *to, int domain);
struct verdict policy_bind(const struct b4ns_policy *policy, const struct address *local,
			   bool v6only, bool udp, bool closed);
/* Whether a socket that can send anywhere outside may be the host's. */
bool policy_switches_all(const struct b4ns_policy *policy, const struct b4ns_path *outside);

/* Where the host reaches a listener: an address that the rule's reservation covers. */
struct address policy_listener_address(const struct publish *rule, bool v4);

bool policy_publishes(const struct b4ns_policy *policy, uint16_t port, bool udp);
/* The rule that covers a TCP host socket's local address, or NULL. */
const struct publish *policy_find_host(const struct b4ns_policy *policy,
				       const struct address *host);
