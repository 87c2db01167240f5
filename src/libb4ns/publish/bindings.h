/* SPDX-License-Identifier: MIT */
/*
 * Bindings: the records of the container's sockets that are bound to a published port.
 *
 * Some of these sockets are on the host and some inside, so neither namespace sees them all. This
 * table lets them conflict as they would in one namespace, and tells which of them a connect to
 * the container's own address would reach. It includes closed sockets until published_sweep.
 */
#pragma once

#include <sys/types.h>

#include "fdtable/fdtable.h"
#include "policy/policy.h"

#define BINDINGS_MAX 16384

struct binding {
	struct address local;	    /* as the program bound it */
	const struct publish *rule; /* NULL for a socket inside */
	ino_t inode;		    /* of the file that it made at its rule's path */
	uid_t owner;
	int domain;
	bool udp, v6only, reuse_address, reuse_port, listening;
	bool has_connected;	/* from the host's port, and it has not listened since */
	bool network_is_closed; /* so no default rule applies to it */
	bool is_forwarded;	/* a --forward of its port leads to it */
};

/* What this container holds of one --publish rule. */
struct claim {
	int lock;		  /* see ports.h; -1 until this container binds the port */
	struct in6_addr local[2]; /* the latest IPv6 and IPv4 address that the program bound */
	int file;		  /* or -1: the socket file that was last made at the rule's path */
};

struct bindings {
	const struct b4ns_policy *policy;
	struct b4ns_fdtable *table;
	struct claim *claims; /* one for each of the policy's rules */
	bool listen_is_trapped;
};

/* The store may have the records of an earlier worker, whose locks are then taken again. */
int bindings_init(struct bindings *bindings, const struct b4ns_policy *policy,
		  const struct fdtable_store *store, bool listen_is_trapped);
/* Removes the files at published paths. With `keep_live_paths`, only those with no socket. */
void bindings_free(struct bindings *bindings, bool keep_live_paths);

/* The binding that the socket would have with this address. */
struct binding binding_describe(int sock, const struct address *local, bool udp);

/* Whether a connection or a datagram to the address would come to the binding. */
bool binding_covers(const struct binding *binding, const struct address *address, bool udp);

/* Whether it takes connections of this family, on some address. */
bool binding_has_family(const struct binding *binding, bool v4);
/* Where the host reaches its socket, which has a rule. */
struct address binding_host_address(const struct binding *binding);

struct binding *bindings_find(const struct bindings *bindings, int sock);
int bindings_add(struct bindings *bindings, int sock, const struct binding *binding);

/* -EADDRINUSE if the kernel, seeing them all, would not let the binding bind or listen. */
int bindings_check(const struct bindings *bindings, const struct binding *binding);

/*
 * Whether a socket on another of the container's addresses has the host's port of the binding's
 * rule. The two would not conflict inside, but would on the host.
 */
bool bindings_have_rival(const struct bindings *bindings, const struct binding *binding);

/* Whether a socket is bound under the rule. */
bool bindings_use(const struct bindings *bindings, const struct publish *rule);
/* Makes the rule's port this container's. -EADDRINUSE if it is another's. */
int bindings_claim(struct bindings *bindings, const struct publish *rule);
/* bind and listen for a host socket, on the reserved port of a claimed rule. */
int bindings_bind_host(struct bindings *bindings, int sock, int domain, struct binding *binding,
		       const struct address *host);
int bindings_listen_host(int sock, const struct binding *binding, int backlog);

/* The rule of the host socket that a connect to this local address would reach, or NULL. */
const struct publish *bindings_rule_for(const struct bindings *bindings, const struct address *to,
					bool udp);

/* Whether a host socket listens for this local address. */
bool bindings_listen_for(const struct bindings *bindings, const struct address *local);

/* Notes that the rule leads to a socket with this address, for bindings_translate. */
void bindings_note_local(struct bindings *bindings, const struct publish *rule,
			 const struct in6_addr *ip);
/* Turns the local address of a socket accepted on a published port into the container's. */
bool bindings_translate(const struct bindings *bindings, struct address *address);
