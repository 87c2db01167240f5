/* SPDX-License-Identifier: MIT */
/*
 * A worker's dealings with its peers, the user's other containers here and on other nodes. It lets
 * them reach this container's published ports, and gives the library shortcuts to theirs.
 */
#pragma once

#include "probe_client.h"

/* Which peers get shortcuts. */
struct shortcut_scope {
	bool local;	     /* on this machine: --handle-c2c-connections */
	bool remote;	     /* on other nodes: --multinode */
	bool probe_firewall; /* a local one only if a probe gets through to it: --tracer */
};

/* The B4NS_TRAP_ bits that shortcuts need: getpeername must not show the host's address. */
static inline unsigned shortcut_scope_traps(const struct shortcut_scope *scope)
{
	return scope->local || scope->remote ? B4NS_TRAP_NAMES : 0;
}

struct peering {
	struct b4ns_context *context; /* NULL until peering_join */
	int events;		      /* an epoll set: call peering_dispatch when it is readable */
	struct probe_client probe;    /* has the table of local shortcuts */
	struct probe_config config;   /* owns its descriptors */
	int token_lock;

	struct shortcut_table remote;
	int runtime_dir;    /* where b4ns-etcd keeps that table */
	int remote_inotify; /* on that directory */
};

/* In the supervisor, at start-up: whether workers will find what they need for this scope. */
int peering_check(const struct shortcut_scope *scope, struct b4ns_error *error);

/* In the keeper, for the container whose first process is pid. -ESRCH if that has exited. */
int peering_prepare(struct peering *peering, pid_t pid, struct b4ns_error *error);

/* In each worker, which takes a new token. Call peering_leave even after a failure. */
int peering_join(struct peering *peering, struct b4ns_context *context,
		 const struct shortcut_scope *scope, struct b4ns_error *error);

/* The callback of a struct watch, with the struct peering as its data. */
bool peering_dispatch(void *data);

/*
 * Call it before freeing the context, which releases the host ports that the peers' shortcuts lead
 * to. It does nothing without a peering_join.
 */
void peering_leave(struct peering *peering);
