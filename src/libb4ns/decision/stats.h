/* SPDX-License-Identifier: MIT */
/* Counting and logging what is decided. */
#pragma once

#include <time.h>

#include "policy/policy.h"
#include "request/call.h"

struct tally {
	uint64_t *counters;
	size_t count;
	time_t period; /* of the latest denial */
	unsigned denials;
};

void tally_log(const struct call *call, const struct address *asked, const struct verdict *verdict);
/* After the verdict was acted on, with that result. */
void tally_count(const struct call *call, const struct verdict *verdict, int result);
