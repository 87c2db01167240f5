/* SPDX-License-Identifier: MIT */
/* What is needed to decide where a container's connects go: its rules, and the runtime's word. */
#pragma once

#include "policy/policy.h"
#include "publish/source.h"
#include "stats.h"

struct outbound {
	const struct b4ns_policy *rules; /* held; a reload replaces them */
	bool restricts;			 /* b4ns_policy_restricts(rules) */
	unsigned rules_version;		 /* counts from 1 */
	bool has_guesses;		 /* under these rules, some process has connected out */
	unsigned *round_robin;		 /* or NULL: for each route, the index of its next target */

	/* The next early socket, made ahead: see protocols/early.h. */
	struct spare_socket {
		int sock;	  /* or -1 */
		int domain, type; /* of the latest early socket */
		bool is_due;	  /* that has been given out, and no spare made since */
		uint64_t made_at;
	} spare;

	int routing; /* see base/routing.h */
	int diag;    /* a sock_diag socket of the container's namespace, or -1 until it is needed */
	/* Addresses that were lately found not to be the host's: see outbound_add_names. */
	struct remote_address {
		struct in6_addr ip;
		int64_t until_ms;
	} remote[16];
	struct host_addresses host_addresses;
	struct stats stats;

	/* The runtime's callbacks. Each may be NULL. */
	b4ns_path_fn *find_path;
	void *path_data;
	b4ns_shortcut_fn *find_shortcut;
	void *shortcut_data;
	b4ns_names_fn *next_name;
	void *names_data;
	b4ns_service_fn *service_takes;
	void *service_data;
	b4ns_unix_fn *check_unix;
	void *unix_data;
};

void outbound_set_rules(struct outbound *outbound, const struct b4ns_policy *rules);
void outbound_free(struct outbound *outbound);

/* Asks the runtime what the container's own network does with `to`, or for NULL the outside. */
int outbound_find_path(const struct outbound *outbound, const struct address *to, int type,
		       struct b4ns_path *path);
/* Asks the runtime by which names `to` was looked up, and adds them to the facts. */
int outbound_add_names(struct outbound *outbound, const struct address *to,
		       struct connect_facts *facts);
/* Whether the container's engine has closed the way out. */
int outbound_is_closed(const struct outbound *outbound, int type, bool *closed);
