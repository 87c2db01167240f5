/* SPDX-License-Identifier: MIT */
/*
 * The container's sockets that are bound to a published port.
 *
 * Some are on the host and some inside, so neither namespace sees them all.
 * This table lets the two kinds conflict as they would in one, and tells which
 * of them a connect to the container's own address would reach. Its answers
 * are as of the last context_sweep_bindings.
 */
#pragma once

#include <sys/types.h>

#include "fdtable/fdtable.h"
#include "policy/policy.h"

struct binding {
	struct address local;	    /* as the program bound it */
	const struct publish *rule; /* NULL for a socket inside */
	ino_t file;		    /* that it made at its rule's path */
	uid_t owner;
	bool udp, v6only, reuse_address, reuse_port, listening;
};

/* For each of the policy's rules. */
struct claim {
	int lock;		  /* -1 until this container binds the port */
	struct in6_addr local[2]; /* the latest bind of an IPv6 and an IPv4 address */
	int file;		  /* or -1: the one that was last made at a path */
};

struct bindings {
	const struct b4ns_policy *policy;
	struct b4ns_fdtable *table;
	struct claim *claims;
	bool listen_is_trapped;
};

int bindings_init(struct bindings *bindings, const struct b4ns_policy *policy,
		  const struct fdtable_store *store, bool listen_is_trapped);
/* Removes the files at published paths; with `keep_paths`, only those whose socket is gone. */
void bindings_free(struct bindings *bindings, bool keep_paths);

/* The binding that the socket would have with this address. */
struct binding binding_describe(int sock, const struct address *local, bool udp);

/* Whether a connection or datagram to the address would come to the binding. */
bool binding_covers(const struct binding *binding, const struct address *address, bool udp);

struct binding *bindings_find(const struct bindings *bindings, int sock);
int bindings_add(struct bindings *bindings, int sock, const struct binding *binding);

/* -EADDRINUSE if the kernel, seeing them all, would not let the binding bind or listen. */
int bindings_check(const struct bindings *bindings, const struct binding *binding);

/* Whether a socket is bound under the rule. */
bool bindings_use(const struct bindings *bindings, const struct publish *rule);
/* Makes the rule's port this container's. -EADDRINUSE if it is another's. */
int bindings_claim(struct bindings *bindings, const struct publish *rule);
/* Bind or listen a host socket, past the reservation of a claimed rule. */
int bindings_bind_host(struct bindings *bindings, int sock, int domain, struct binding *binding,
		       const struct address *host);
int bindings_listen_host(int sock, const struct binding *binding, int backlog);

/* The rule of the host socket that a connect to this local address would reach, or NULL. */
const struct publish *bindings_listener(const struct bindings *bindings, const struct address *to,
					bool udp);

/* Whether a host socket listens for this local address. */
bool bindings_serve(const struct bindings *bindings, const struct address *local);

/* Turns the local address of a socket accepted on a published port into the container's. */
bool bindings_translate(const struct bindings *bindings, struct address *address);
