/* SPDX-License-Identifier: MIT */
/* Gathering the facts of a connect or a bind, and getting the policy's verdict on them. */
#pragma once

#include "outbound.h"
#include "publish/bindings.h"
#include "request/call.h"

struct decision {
	struct address requested; /* where the program wants to connect */
	struct connect_facts facts;
	struct verdict verdict;
	struct failover failover; /* all zero, but for a route with several targets */
};

/*
 * `is_for_runtime` is the answer of runtime_service_takes. An address that the kernel will
 * refuse stays inside, with no reason to log.
 */
int decide_connect(const struct call *call, bool is_for_runtime, struct decision *decision);

/* For a route: changes the verdict to that of the target with this index. */
void decide_target(const struct call *call, struct decision *decision, unsigned index);

/* Whether a refusal will lead to another destination within the same call. */
static inline bool decision_has_fallback(const struct decision *decision)
{
	return decision->failover.targets_left != 0;
}

/*
 * Records the addresses that the program gave a host socket, where getsockname or getpeername
 * would report others. `bound` is NULL, or the record of the socket that the program bound.
 */
int decision_record(const struct call *call, const struct decision *decision, int sock,
		    const struct socket_state *bound);

/* For a bind to a port that the policy publishes. Notes in the binding which rules reach it. */
int decide_bind(const struct call *call, struct binding *binding, struct verdict *verdict);
