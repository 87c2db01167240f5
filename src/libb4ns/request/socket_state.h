/* SPDX-License-Identifier: MIT */
/*
 * What the kernel cannot tell us about a socket. An ordinary connection has no such record.
 *
 * Records are found by SO_COOKIE, so they follow a socket through dup, fork and SCM_RIGHTS, and
 * they lie in the journal. A pointer to one is good for as long as its socket is open.
 */
#pragma once

#include "base/address.h"
#include "sockopts/sockopts.h"

#define SOCKETS_MAX 65536

struct container;

/* How far a connect has come through the targets of a route. See handlers/routes.c. */
struct failover {
	unsigned next_target;
	unsigned targets_left;
	uint64_t deadline; /* until when a non-blocking connect may wait to learn of a refusal */
};

/* A bind to an address of the host. See protocols/host_address.h. */
struct host_bind {
	struct address address;
	int type; /* of the socket, or 0 if there was no such bind */
};

struct socket_state {
	struct b4ns_sockopts options;
	/*
	 * The addresses that the program gave to bind and connect. getsockname cannot tell: a host
	 * socket has other addresses, and a failed connect leaves a local port behind.
	 */
	struct address local, peer;
	struct host_bind host_bind;
	bool has_local, has_peer;
	bool has_ephemeral_port; /* it was bound to port 0 */
	bool publish_unfinished; /* a bind took effect inside, but got no host socket */
	int program_domain;	 /* what the program gave to socket(), or 0 if that is still true */
	struct failover failover; /* of a connect that has not been answered */
	bool is_emulated;
	struct emulated_tcp *emulated; /* on the heap, so it does not outlive a worker */
};

struct socket_states {
	struct b4ns_fdtable *table;
	size_t write_only_count;  /* at least the number of option values in the records */
	bool any_domain_changed;  /* some record has had a program_domain */
	bool any_connection_kept; /* some record has kept a connection open until a sweep */
	uint16_t emulated_ports;  /* how many port numbers have been made up for emulated TCP */
};

/* The socket's record, or NULL. */
struct socket_state *socket_state_find(const struct container *container, int sock);
/* The socket's record, which is made if it has none. */
int socket_state_get(struct container *container, int sock, struct socket_state **state);

/* The address that the program bound, or all zero. `state` may be NULL. */
struct address socket_state_local(const struct socket_state *state);

void socket_state_set_program_domain(struct container *container, struct socket_state *state,
				     int domain);

/* Counts write-only option values that are about to be recorded. -ENOBUFS past the limit. */
int socket_state_charge_write_only(struct container *container, size_t count);

/* Copies the record of options to a new socket's state. `from` may be NULL. */
int socket_state_copy_options(struct container *container, const struct socket_state *from,
			      struct socket_state *to);
