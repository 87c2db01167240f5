/* SPDX-License-Identifier: MIT */
/*
 * A worker's view of the network that its container has apart from b4ns. It answers the
 * library's questions about paths, and keeps a firewall there that holds the egress rules.
 *
 * Nothing is looked at until the container's first call on an IP socket. After that, a
 * change that the kernel reports counts from the very next call. For the changes that it
 * does not report, no answer is kept for longer than a tenth of a second.
 */
#pragma once

#include <stdbool.h>

#include "worker/status.h"

struct engine;

struct engine_container {
	pid_t pid, keeper;
	unsigned traps;
	bool under_engine; /* having no network then means that it is to have none */
	bool booked;	   /* traits.net_admin and no_network come from its configuration */
	bool no_network;
	bool dns;
	struct status_traits traits;
	/* Called once, if the rules cannot hold. Every later question fails. */
	void (*refuse)(void *data, const struct b4ns_error *error);
	void *data;
};

/* At the hand-over: whether the rules can hold, as far as can be told yet. */
int engine_admit(const struct engine_container *container, const struct b4ns_policy *rules,
		 struct b4ns_error *error);

/* The rules must last until they are replaced. */
int engine_new(struct engine **result, const struct engine_container *container,
	       const struct b4ns_policy *rules);
/* engine may be NULL. The firewall is removed only if the container has ended. */
void engine_free(struct engine *engine, bool ended);

/* The library has found the container's network namespace. */
void engine_enter(struct engine *engine, int netns, pid_t caller);
b4ns_path_fn engine_find_path;

/* A failure leaves the old rules in force. */
int engine_set_rules(struct engine *engine, const struct b4ns_policy *rules,
		     struct b4ns_error *error);

/* Whether b4ns may give the container a way to the outside that its engine has not. */
bool engine_may_open(const struct engine *engine);

/* These two make a struct watch, with the struct engine as its data. */
int engine_fd(const struct engine *engine);
bool engine_attend(void *data);
