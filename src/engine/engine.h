/* SPDX-License-Identifier: MIT */
/*
 * A worker's view of the network that an engine such as Podman has given its container. It tells
 * the library which destinations may be switched (paths.h), and has b4ns-network keep the egress
 * rules in a firewall there (network_helper.h).
 *
 * The network is first inspected at the container's first call on an IP socket. After that, a
 * change that the kernel reports over netlink counts from the very next call. Some changes raise
 * no event, so no answer is cached for longer than a tenth of a second.
 */
#pragma once

#include <stdbool.h>

#include "worker/status.h"

struct engine;

struct engine_container {
	pid_t pid; /* its first process */
	pid_t keeper;
	unsigned traps;
	bool under_engine; /* if it then has no network, it is meant to have none */
	bool config_known; /* b4ns-oci has read no_network and traits.net_admin from config.json */
	bool no_network;
	bool has_link; /* its runtime has given it one, which may still be down */
	bool dns;
	bool asks_for_interface;
	struct status_traits traits;
	/* Called once if the rules turn out not to be enforceable. Every later lookup fails. */
	void (*refuse)(void *data, const struct b4ns_error *error);
	/* Called when a link of b4ns's making appears in its namespace, and with 0 when it goes. */
	void (*found_interface)(void *data, unsigned index);
	/* Whether that link leads to this container's own relay, which applies its rules. */
	bool (*has_interface)(void *data);
	void *data;
};

/* At the hand-over: fails if it is already clear that the rules cannot be enforced. */
int engine_admit(const struct engine_container *container, const struct b4ns_policy *rules,
		 struct b4ns_error *error);

/* The rules must last until they are replaced. Free *result even after a failure. */
int engine_new(struct engine **result, const struct engine_container *container,
	       const struct b4ns_policy *rules);
/* engine may be NULL. The firewall stays, for the next worker. */
void engine_free(struct engine *engine);

/* The container's network namespace is known, and `caller` is in it. Only the first call counts. */
void engine_enter(struct engine *engine, int netns, pid_t caller);

/* The callback for b4ns_context_set_paths, with the engine as its data. */
b4ns_path_fn engine_find_path;

/* A failure leaves the old rules in force. */
int engine_set_rules(struct engine *engine, const struct b4ns_policy *rules,
		     struct b4ns_error *error);

/* Calls the container's `refuse`, unless that has been done. */
void engine_refuse(struct engine *engine, const struct b4ns_error *error);

/* Whether b4ns may give the container a way to the outside that its engine has not. */
bool engine_may_open(const struct engine *engine);

/* These two make a struct watch, with the engine as its data. */
int engine_fd(const struct engine *engine);
bool engine_dispatch(void *data);

/* Once the container has ended. Its namespace may live on, in a pod or for a restart. */
void engine_remove_firewall(struct engine *engine);
