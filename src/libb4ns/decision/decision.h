/* SPDX-License-Identifier: MIT */
/* What the policy says of a connect: the facts gathered, and its verdict on them. */
#pragma once

#include "policy/policy.h"
#include "request/call.h"

struct plan {
	struct address asked;
	struct own_network own;
	struct verdict verdict;
};

/* An address that the kernel will refuse stays inside, with no reason. */
int plan_connect(const struct call *call, struct plan *plan);

/* For a route: moves on to the next target of the call's round, or starts a round. */
int plan_next_target(struct call *call, struct plan *plan);

/*
 * Keeps the names that the program gave a host socket, where the kernel would
 * report others. `bound` is NULL, or the state of the socket that it bound.
 */
int plan_note_names(const struct call *call, const struct plan *plan, int sock,
		    const struct socket_state *bound);
