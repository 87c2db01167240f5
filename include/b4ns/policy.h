/* SPDX-License-Identifier: MIT */
/* More about a policy: defaults, reserving its ports, and reading it back. */
#ifndef B4NS_H
#error "include <b4ns.h>, which has this file"
#endif

struct sockaddr;

/* The same as ("config", PATH), for a file's contents. Messages call them `name`. */
int b4ns_policy_parse(struct b4ns_policy *policy, const char *name, const char *text, size_t length,
		      struct b4ns_error *error);

/*
 * Marks all that has been set so far as defaults, shared by many containers.
 * Defaults restrict, but open nothing on a network that is B4NS_PATH_CLOSED.
 */
void b4ns_policy_end_defaults(struct b4ns_policy *policy);

/*
 * Binds the published host ports that it has not bound yet, and holds them until
 * the policy is freed. Call it early to learn of a conflict (-EADDRINUSE) before
 * the container starts. Forked children share the reservations.
 */
int b4ns_policy_reserve(struct b4ns_policy *policy, struct b4ns_error *error);
/* Releases those ports, until they are reserved again. Forked children keep theirs. */
void b4ns_policy_unreserve(struct b4ns_policy *policy);

/*
 * For a policy that replaces `old`: shares its reservations of the ports that
 * both publish. -EINVAL: a unix: path that `old` does not have goes through a
 * symbolic link, which a container may have made.
 */
int b4ns_policy_inherit(struct b4ns_policy *policy, const struct b4ns_policy *old,
			struct b4ns_error *error);

/* name is NULL where the defaults end. A negative result stops the listing, and is returned. */
typedef int b4ns_flag_fn(void *data, const char *name, const char *value);

/* Lists the flags that made the policy, in order, with each file's lines in place of the file. */
int b4ns_policy_flags(const struct b4ns_policy *policy, b4ns_flag_fn *each, void *data);

/* An IPv6 or IPv4-mapped address, and a port in host byte order. */
struct b4ns_endpoint {
	uint8_t ip[16];
	uint16_t port;
};

struct b4ns_port {
	int protocol;		   /* IPPROTO_TCP or IPPROTO_UDP */
	uint16_t port;		   /* in the container */
	struct b4ns_endpoint host; /* :: is also what "no host address" gives */
	const char *path;	   /* of a Unix socket instead, or NULL; owned by the policy */
};

/* Describes one published port and returns 1, or returns 0 past the last. */
int b4ns_policy_port(const struct b4ns_policy *policy, size_t index, struct b4ns_port *port);

/* An egress rule. The first that matches decides; if none does, any allow rule implies denial. */
struct b4ns_rule {
	uint8_t ip[16];			/* IPv6 or IPv4-mapped; an IPv6 subnet holds no IPv4 */
	uint8_t bits;			/* of 128, for IPv4 too */
	uint8_t host;			/* 1: the host's addresses, in place of the subnet */
	uint8_t allow;			/* 1 or 0 */
	uint8_t is_default;		/* 1 or 0: see b4ns_policy_end_defaults */
	uint16_t first_port, last_port; /* 0 and 65535 if it names none */
	int protocol;			/* IPPROTO_TCP, IPPROTO_UDP, or 0 for all */
	const char *name;		/* NAME or *.NAME in place of the subnet, or NULL */
};

/* Describes one egress rule and returns 1, or returns 0 past the last. */
int b4ns_policy_rule(const struct b4ns_policy *policy, size_t index, struct b4ns_rule *rule);

/* 1 if the egress rules deny something, and 0 if there are none or they allow everything. */
int b4ns_policy_restricts(const struct b4ns_policy *policy);

#define B4NS_NAME_SIZE 256 /* a DNS name, in lower case, with a NUL and no final dot */

/* 1 if an egress rule is by name, and otherwise 0. See b4ns_context_set_names. */
int b4ns_policy_has_names(const struct b4ns_policy *policy);
/* 1 if a resolver may pass on a question about this name, and 0 if it must refuse it. */
int b4ns_policy_allows_lookup(const struct b4ns_policy *policy, const char *name);

/* What the policy says of an interface: see b4ns_context_set_interface. */
#define B4NS_INTERFACE_UNSET 0
#define B4NS_INTERFACE_OFF 1
#define B4NS_INTERFACE_ON 2		/* by the container's own settings */
#define B4NS_INTERFACE_ON_BY_DEFAULTS 3 /* only before b4ns_policy_end_defaults */

int b4ns_policy_interface(const struct b4ns_policy *policy);

/* The B4NS_TRAP_ bits that the policy needs of a filter. */
unsigned b4ns_policy_traps(const struct b4ns_policy *policy);

/*
 * What would become of a TCP socket's call, in a container with only loopback:
 * 1 if it would get a host socket, 0 if it would stay inside, -EACCES if it
 * would be denied, -EAFNOSUPPORT for no IP address, or the errno of a failed
 * route lookup. Unless `why` is NULL, *why is set to a static phrase.
 */
int b4ns_policy_would_connect(const struct b4ns_policy *policy, const struct sockaddr *address,
			      size_t length, const char **why);
int b4ns_policy_would_bind(const struct b4ns_policy *policy, const struct sockaddr *address,
			   size_t length, int v6only, const char **why);
