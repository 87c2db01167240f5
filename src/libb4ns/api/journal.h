/* SPDX-License-Identifier: MIT */
/*
 * What outlives the process that serves a container.
 *
 * Records live here in the first place, so nothing is ever saved. A process can
 * die between any two stores: a successor trusts each field, and no pointer but
 * those into the policy, which it has from the same parent. Whatever is missing
 * makes a call fail or stay inside.
 */
#pragma once

#include <linux/seccomp.h>

#include "fdtable/fdtable.h"

#define SOCKETS_MAX 65536
#define BINDINGS_MAX 16384
#define HOLDS_MAX 16384

struct ledger {
	bool tables_shared;    /* some process has been cloned with CLONE_FILES */
	bool served, ruled;    /* some context has been made; has had b4ns_context_set_rules */
	bool unfiltered;       /* it may have a socket that a packet filter would miss */
	uint64_t netns_cookie; /* once the container's namespace has been entered */
	/* The kernel writes each notification straight to here, so none is lost. */
	struct seccomp_notif current;
	__u64 retried; /* the latest `current` that a successor took up */
	size_t held_end;
	struct seccomp_notif held[HOLDS_MAX]; /* pid 0 in a free one */
};

struct b4ns_journal {
	pid_t pid;
	int mark; /* see netns.h */
	struct ledger *ledger;
	struct fdtable_store sockets, bindings;
};

/* Once the context has its notify descriptors and callbacks. */
void journal_take_up(struct b4ns_context *context);
