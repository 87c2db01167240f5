/* SPDX-License-Identifier: MIT */
/*
 * The DNS relay's traffic. An exchange is one UDP query or one TCP connection,
 * with a host socket of its own: each query leaves from a fresh random port, as
 * a resolver library's would. When all places are taken, the exchange that has
 * been idle longest makes room.
 */
#pragma once

#include "b4ns.h"
#include "resolvers.h"

#define EXCHANGES_MAX 256

struct exchanges;

/* What an epoll event points to: the first member of whatever owns the descriptor. */
struct source {
	void (*ready)(struct exchanges *all, struct source *source);
};

/* A socket inside, where exchanges begin. */
struct inlet {
	struct source source;
	int sock; /* -1 once it is closed */
	int type;
	struct b4ns_endpoint local;
	char name[INET6_ADDRSTRLEN]; /* its address, as in a struct resolver */
	uint64_t serial;	     /* a later inlet has a greater one */
};

struct exchanges {
	struct source source; /* the timer's */
	int timer;
	bool ticking;
	int epoll; /* whenever it is readable, dispatch */
	struct resolvers hosts;
	bool clients_know_hosts; /* they have the same list, and go through it themselves */
	struct {
		size_t count;  /* so many of the first hosts have been silent, */
		int64_t until; /* and are asked last until then */
	} silent;
	struct exchange *places[EXCHANGES_MAX];
};

/* `all` is zeroed. Release it after a failure too. */
int exchanges_init(struct exchanges *all);
void exchanges_release(struct exchanges *all);
void exchanges_dispatch(struct exchanges *all);

int exchanges_open_inlet(struct exchanges *all, struct inlet *inlet);
/* Ends its exchanges too, so that its port is free at once. */
void exchanges_close_inlet(struct exchanges *all, struct inlet *inlet);
