/* SPDX-License-Identifier: MIT */
/*
 * The DNS relay's traffic. A query is one UDP request or one TCP connection, and has a host socket
 * of its own, so it leaves from a fresh random port as a resolver library's would. When the table
 * is full, the query that has been idle longest is dropped.
 */
#pragma once

#include "base/address.h"
#include "filter.h"
#include "relay/resolvers.h"
#include "relay/tick.h"

#define QUERIES_MAX 256

struct queries;
struct event_source;

typedef void event_handler(struct queries *all, struct event_source *source);

/* What an epoll event points to: the first member of whatever owns the descriptor. */
struct event_source {
	event_handler *ready;
};

/* A socket in the container's network namespace, on which queries arrive. */
struct dns_listen_socket {
	struct event_source source;
	int sock; /* -1 once it is closed */
	int type;
	struct in6_addr ip;
};

struct queries {
	struct event_source timer_source;
	struct tick tick;
	const struct filter *filter;
	int events;		   /* whenever it is readable, call queries_dispatch */
	struct resolvers upstream; /* the host's */
	/* Clients have the same list, and fail over from one server to the next by themselves. */
	bool clients_have_upstream;
	/* The first `count` upstream servers have not answered, and are asked last until then. */
	struct {
		size_t count;
		int64_t until_ms;
	} silent;
	struct query *slots[QUERIES_MAX];
};

/* `all` is zeroed. */
int queries_init(struct queries *all, const struct filter *filter);
void queries_dispatch(struct queries *all);

void queries_set_resolvers(struct queries *all, const struct resolvers *host,
			   const struct resolvers *container);

/* Takes queries on sock (consumed), which is bound inside the container. */
int queries_listen(struct queries *all, struct dns_listen_socket *listener, int sock);
/* Closes the socket and ends its queries, so that its port is free at once. */
void queries_stop_listening(struct queries *all, struct dns_listen_socket *listener);
