/* SPDX-License-Identifier: MIT */
/* Counting and logging verdicts. */
#pragma once

#include <time.h>

#include "policy/policy.h"
#include "request/call.h"

struct stats {
	uint64_t *counters; /* the runtime's, indexed by B4NS_COUNT_ */
	size_t counter_count;
	/* The rate limit on logged denials. */
	time_t period;
	unsigned denials_in_period;
};

/* Before the verdict is acted on. One with no reason is not logged. */
void stats_log(const struct call *call, const struct address *requested,
	       const struct verdict *verdict);
/* After it was acted on, with that result. */
void stats_count(const struct call *call, const struct verdict *verdict, int result);
