/* SPDX-License-Identifier: MIT */
/*
 * The table of flows, and of the host sockets that they use. Both are bounded. A flow that has seen
 * no answer expires sooner and is dropped first, so a flood does not displace those that are in
 * use.
 */
#pragma once

#include "base/address.h"

#define FLOWS_MAX 65536
#define FLOW_SOCKETS_MAX 4096 /* beside those of published ports */
#define FLOW_UNANSWERED_SECONDS 30
#define FLOW_IDLE_SECONDS 180
#define FLOW_BUCKETS 16384
#define PORT_BUCKETS 1024

struct flow_key {
	int protocol;
	uint16_t port;	     /* in the container */
	struct address peer; /* as the container sees it */
};

struct flow {
	struct flow *next;	    /* in its bucket */
	struct flow *older, *newer; /* in its queue */
	struct flow_key key;
	struct port *port;	/* NULL if nothing is sent on it */
	struct in6_addr inside; /* the container's address */
	struct in6_addr peer;	/* the real one */
	struct in6_addr local;	/* the host's address, or the wildcard */
	bool is_inbound;	/* a client of a published port has begun it */
	bool is_answered;
	int64_t used; /* in seconds */
};

/* A host socket, for one port of the container. */
struct port {
	struct port *next; /* in its bucket */
	int sock, domain;
	int protocol;
	uint16_t number;	/* in the container */
	struct in6_addr source; /* that an IPv6 ping socket is bound to; otherwise all zero */
	bool is_published;	/* otherwise it is closed with its last reference */
	bool reaches[2];	/* whether a new flow in IPv6, or IPv4, may use it */
	unsigned references;	/* mostly its flows' */
	struct flow *last_flow; /* that the container has begun, or NULL */
};

struct flow_queue {
	struct flow *oldest, *newest;
	size_t count;
};

struct flows {
	int64_t now; /* in seconds */
	uint64_t seed;
	size_t socket_count, socket_limit;
	struct flow_queue unanswered, answered;
	struct flow *buckets[FLOW_BUCKETS];
	struct port *ports[PORT_BUCKETS];
};

struct flow *flows_find(const struct flows *all, const struct flow_key *key);
/* A copy of `model`, or NULL without memory. Other flows may end, but model's port stays. */
struct flow *flows_add(struct flows *all, const struct flow *model);
/* A packet has passed. is_answer: it went the other way than the first. */
void flows_use(struct flows *all, struct flow *flow, bool is_answer);
void flows_end(struct flows *all, struct flow *flow);
/* Ends those for which `ends` returns true. */
void flows_end_if(struct flows *all, bool (*ends)(void *data, const struct flow *flow), void *data);
/* Ends those that have been idle for too long at all->now. Returns whether any are left. */
bool flows_expire(struct flows *all);

/* The socket for a new flow from this port, or NULL. */
struct port *ports_find(const struct flows *all, int protocol, uint16_t number, bool v4,
			const struct in6_addr *source);
/* Ends flows until one more socket is within the limit. */
void ports_make_room(struct flows *all);
/* A copy of `model` with one reference, or NULL without memory. It consumes the socket. */
struct port *ports_add(struct flows *all, const struct port *model);

void port_hold(struct port *port);
/* Returns whether it is still open. */
bool port_release(struct flows *all, struct port *port);
