/* SPDX-License-Identifier: MIT */
/*
 * The part of the journal that is not a table of sockets. It lies in shared memory, so a worker
 * that replaces a dead one finds it: see api/journal.h.
 */
#pragma once

#include <linux/seccomp.h>
#include <netinet/in.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define PENDING_CALLS_MAX 16384
#define REPORTED_MAX 256

struct journal_header {
	bool has_had_context;
	unsigned flags;		  /* of the first context, */
	uintptr_t policy;	  /* and the address of its policy */
	bool has_had_rules;	  /* from b4ns_context_set_rules */
	bool shares_file_tables;  /* some process has been cloned with CLONE_FILES */
	bool may_bypass_firewall; /* some socket may send past an IP packet filter */
	uint64_t netns_cookie;	  /* 0 until the container's namespace has been entered */

	/* See protocols/host_address.h. A new address replaces the oldest. */
	struct in6_addr reported[REPORTED_MAX];
	size_t reported_count;
	bool has_substituted_address;

	/* The kernel writes each notification straight to here, so a crash loses none. */
	struct seccomp_notif current;
	__u64 replacing_id; /* of the latest call that began to replace a socket */
	__u64 recovered_id; /* of the latest `current` that a new worker found unanswered */

	/* The pending calls. A free entry has pid 0, and none from pending_end on is in use. */
	size_t pending_end;
	struct seccomp_notif pending[PENDING_CALLS_MAX];
};
