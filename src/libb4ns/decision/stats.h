/* SPDX-License-Identifier: MIT */
/* Counting, logging and reporting verdicts. */
#pragma once

#include <time.h>

#include "policy/policy.h"
#include "request/call.h"

struct decision;

struct stats {
	uint64_t *counters; /* the runtime's, indexed by B4NS_COUNT_ */
	size_t counter_count;
	b4ns_decision_fn *report;
	void *report_data;
	unsigned reported; /* B4NS_VERDICT_ bits */
	/* The rate limit on logged denials. */
	time_t period;
	unsigned denials_in_period;
};

/* Before the verdict is acted on. One with no reason is not logged. */
void stats_log_connect(const struct call *call, const struct decision *decision);
void stats_log_bind(const struct call *call, const struct address *local,
		    const struct verdict *verdict);
/* After a connect or a bind that is left to the kernel inside. Returns its result. */
int stats_note_sender(const struct call *call, int result);
/* After it was acted on, with that result. */
void stats_count(const struct call *call, const struct verdict *verdict, int result);
