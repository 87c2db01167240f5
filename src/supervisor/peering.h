/* SPDX-License-Identifier: MIT */
/* A worker's dealings with other containers: being reached by them, and shortcuts to them. */
#pragma once

#include "probe_client.h"

/* How far shortcuts go. */
struct reach {
	bool neighbours, nodes;
	bool firewall; /* to a neighbour, only where a probe gets through */
};

/* The B4NS_TRAP_ bits that it needs: getpeername must give what was dialled. */
static inline unsigned reach_traps(const struct reach *reach)
{
	return reach->neighbours || reach->nodes ? B4NS_TRAP_NAMES : 0;
}

struct neighbourhood {
	struct b4ns_context *context;
	struct prober prober;
	int events; /* whenever it is readable, attend */
	int process, network, keeper;
	int directory, lock;
	int runtime_dir, remote_changes;
	struct shortcut_table remote;
};

/* Whether a worker would find what it needs for this reach. */
int neighbourhood_check(const struct reach *reach, struct b4ns_error *error);

/* In the keeper, for the container of pid. -ESRCH: that has gone. */
int neighbourhood_open(struct neighbourhood *hood, pid_t pid, struct b4ns_error *error);
/* In each worker, which is a new neighbour to the others. Leave after a failure too. */
int neighbourhood_join(struct neighbourhood *hood, struct b4ns_context *context,
		       const struct reach *reach, struct b4ns_error *error);
/* A watch's `ready`. */
bool neighbourhood_attend(void *data);
/* This must come before the context is freed, which lets the host ports go. */
void neighbourhood_leave(struct neighbourhood *hood);
