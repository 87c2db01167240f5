/* SPDX-License-Identifier: MIT */
/*
 * The rules, and the pure functions that turn a call's address into a verdict.
 * flags.c builds a policy from text, policy.c reads it, and verdict.c decides.
 */
#pragma once

#include "b4ns.h"
#include "base/address.h"
#include "egress.h"
#include "history.h"

#define POLICY_PUBLISH_MAX 4096
#define POLICY_IGNORE_MAX 4096
#define POLICY_TARGETS_MAX 4096

/*
 * One published port; a range is a run of these. But a relayed port needs no state of its own
 * here, so without --udp a range of UDP ports is a single rule.
 */
struct publish {
	struct address host;
	bool both_families; /* no host address was given; host.ip is :: */
	bool udp;
	bool forwards;	       /* it is a --forward */
	bool any_family;       /* with /any: a client may reach a server of the other family */
	uint16_t port;	       /* in the container */
	uint16_t more_ports;   /* how many follow `port` and host.port, in a relayed range */
	unsigned ports_before; /* in all earlier rules */
	int reservation;       /* a socket that holds the host port, or -1 until reserved */
	char *path;	       /* or NULL: a Unix socket in place of `host` */
	bool linked;	       /* the path was given through a symbolic link */
};

/* One target of a --route. A route is all the targets that have the same service address. */
struct target {
	struct address service, to;
	char *path;  /* or NULL: a Unix socket in place of `to` */
	bool linked; /* the path was given through a symbolic link */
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
		bool ignore_auto; /* --ignore auto was given; with no --ignore it is implied */
		bool ignore_bind;
		bool udp;
		bool trap_accept;
		bool publish_loopback;
		int interface; /* B4NS_INTERFACE_ */
		/* What follows from the published ports. */
		bool repeats_udp_port; /* a container's port is on several of the host's */
		bool needs_accept;     /* they cannot be served without B4NS_TRAP_ACCEPT */
		bool wants_accept;     /* without it, some clients do not reach some listeners */
		/* How many egress rules there were after the last --allow of each kind, or 0. */
		size_t allows_names_until, allows_any_until;
		bool has_file; /* a server can reload it */
		/* If it is unset, the filter decides: see b4ns_policy_traps. */
		enum {
			EARLY_SOCKETS_UNSET,
			EARLY_SOCKETS_ON,
			EARLY_SOCKETS_OFF
		} early_sockets;
		struct in6_addr outbound[2]; /* IPv6 and IPv4; all zero for none */
	} settings;
	struct policy_history history;
	unsigned references; /* its maker's, and one for each use by a context */
};

/* The facts that a verdict on a connect depends on. The caller gathers them. */
struct connect_facts {
	/* The container's addresses. */
	const struct own_address {
		struct in6_addr ip;
		struct subnet subnet; /* on a point-to-point link, the peer's */
		bool is_mirrored;     /* a copy of the host's: see b4ns_context_set_interface */
	} * addresses;
	size_t count;
	/* The runtime's shortcut to the destination, if it has one. */
	struct {
		int kind; /* B4NS_SHORTCUT_ */
		struct address to;
		bool is_host; /* `to` is the host's; known only if policy_names_host */
	} shortcut;
	struct b4ns_path path; /* what the container's own network would do with it */
	bool closed;	    /* the engine has closed the network; needed for routes and shortcuts */
	bool is_host;	    /* the destination is the host's; known only if policy_names_host */
	bool passes_mirror; /* it is a mirrored address, where no socket inside takes the call */
	int protocol;	    /* IPPROTO_TCP, IPPROTO_UDP, or IPPROTO_ICMP for either family's echo */
	/* From policy_add_name: the first rule by name that matches, of all and of its own. */
	const struct egress_rule *named, *own_named;
	char name[B4NS_NAME_SIZE]; /* by which the destination was looked up, or empty */
	unsigned target_index;	   /* which target of a route to take, modulo their number */
};

struct verdict {
	enum {
		VERDICT_INSIDE, /* the call runs in the container's network namespace */
		VERDICT_HOST,	/* on a socket of the host, with the address `to` */
		VERDICT_UNIX,	/* on a Unix socket of the host, at `path` */
		VERDICT_REFUSE, /* it fails with EACCES */
	} kind;
	struct address to;	       /* for VERDICT_HOST */
	const struct publish *publish; /* if it leads to a published port */
	const char *reason;	       /* a static phrase for the log */
	bool needs_source; /* `to` is loopback, but the call must not arrive from there */
	const struct in6_addr *source; /* or NULL: --outbound-addr */
	const char *path;	       /* for VERDICT_UNIX */
	const char *rule;	       /* or NULL: the egress rule that decided */
	const char *name;	       /* or NULL: the name in the facts */
	unsigned route, targets;       /* of a route: its first target's index, and their number */
};

/* A context's reference. The policy cannot be set until policy_release, which takes NULL. */
const struct b4ns_policy *policy_hold(const struct b4ns_policy *policy);
void policy_release(const struct b4ns_policy *policy);

/* Drops the list entries that were added since `earlier`, a shallow copy, was taken. */
void policy_truncate(struct b4ns_policy *policy, const struct b4ns_policy *earlier);

/*
 * A container can plant symbolic links in a directory that it shares with the host. So a
 * policy that was parsed while it ran may reach a path through a link only if `trusted`,
 * the policy that it started with, did too. Returns -EINVAL otherwise.
 */
int policy_check_links(const struct b4ns_policy *policy, const struct b4ns_policy *trusted,
		       struct b4ns_error *error);
/*
 * Whether one path fails that check. A replacement worker parses its rules again and
 * cannot reject them as a whole, so it asks before each connect.
 */
bool policy_path_has_untrusted_link(const struct b4ns_policy *policy,
				    const struct b4ns_policy *trusted, const char *path);

/* How many ports the flags have published. A relayed range is one rule, but many ports. */
size_t policy_port_count(const struct b4ns_policy *policy);
/* How many rules for them are in force: none with --ignore-bind. */
size_t policy_publish_count(const struct b4ns_policy *policy);
/* Whether the rule is for this port of the container. */
bool publish_has_port(const struct publish *rule, uint16_t port, bool udp);
/* Whether the runtime's relay serves the rule, and the library leaves its ports alone. */
bool publish_is_relayed(const struct b4ns_policy *policy, const struct publish *rule);
/* The rule for one container port of the range that starts with `first`. */
struct publish publish_in_range(const struct publish *first, uint16_t port);
/* Whether the rule takes connections of this family on the host. */
bool publish_has_family(const struct publish *rule, bool v4);
/* The B4NS_TRAP_ bits that the routes need. */
unsigned policy_route_traps(const struct b4ns_policy *policy);
/* Whether an egress rule says `host`, so that a verdict needs is_host. */
bool policy_names_host(const struct b4ns_policy *policy);
/* The --outbound-addr of that family, or NULL. */
const struct in6_addr *policy_outbound(const struct b4ns_policy *policy, bool v4);

/* Whether an --ignore subnet has the address. */
bool policy_ignores(const struct b4ns_policy *policy, const struct in6_addr *ip);
/* Whether an --allow is by name, so that policy_add_name needs to know the host's addresses. */
bool policy_allows_names(const struct b4ns_policy *policy);
/* Whether lookups are limited to the names in the rules. */
bool policy_limits_lookups(const struct b4ns_policy *policy);
/* The longest name or wildcard in the rules that matches, which decides what others do. Or NULL. */
const char *policy_pattern_for(const struct b4ns_policy *policy, const char *name);
/* Call it for each name that was resolved to the destination, once the facts have the protocol. */
void policy_add_name(const struct b4ns_policy *policy, struct connect_facts *facts,
		     const struct address *to, bool is_host, const char *name);

/* Whether the address is loopback or one of the container's own. */
bool policy_is_local(const struct connect_facts *facts, const struct in6_addr *ip);

/* Whether it is a copy of an address of the host, and means the same there. */
bool policy_is_mirrored(const struct connect_facts *facts, const struct in6_addr *ip);

/*
 * listener is the rule under which the container itself holds a host socket
 * for this destination, if it does. That, a local shortcut and a route are the
 * only ways to the host's loopback.
 */
struct verdict policy_connect(const struct b4ns_policy *policy, const struct connect_facts *facts,
			      const struct publish *listener, const struct address *to, int domain);
/*
 * For a packet that has reached the container's interface: VERDICT_HOST or VERDICT_REFUSE. Of
 * the facts it reads protocol, is_host, closed and the names. ICMP has port 0.
 */
struct verdict policy_relay(const struct b4ns_policy *policy, const struct connect_facts *facts,
			    const struct address *to);
/*
 * closed: the engine has closed the container's network. A bind to a relayed port stays inside,
 * and its verdict has the rule and the host's address.
 */
struct verdict policy_bind(const struct b4ns_policy *policy, const struct address *local,
			   bool v6only, bool udp, bool closed);
/* Whether a socket that can send anywhere outside may be the host's. */
bool policy_allows_any_outside(const struct b4ns_policy *policy, const struct b4ns_path *outside);

/* Where the host reaches a listener: an address that the rule's reservation covers. */
struct address policy_listener_address(const struct publish *rule, bool v4);

/* Whether this port of the container is published. */
bool policy_publishes(const struct b4ns_policy *policy, uint16_t port, bool udp);
/* The rule that covers a TCP host socket's local address, or NULL. */
const struct publish *policy_find_host(const struct b4ns_policy *policy,
				       const struct address *host);
