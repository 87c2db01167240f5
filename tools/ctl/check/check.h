/* SPDX-License-Identifier: MIT */
/* The checks of b4nsctl check, in the order of its report. */
#pragma once

#include <stdbool.h>

#include "b4ns.h"

/* One run of a check. It has a process to itself, and so need not clean up. */
struct trial {
	const struct check *check;
	bool can_run;		/* no earlier check has given FAIL */
	struct b4ns_error note; /* if set, it is printed in place of the advice */
};

struct check {
	const char *name;
	int (*run)(struct trial *trial); /* returns a negative errno on failure */
	const char *advice;		 /* what a failure costs, and what to change */
	bool required;
	unsigned major, minor; /* for a runtime: the first version that hands a listener over */
};

/* Each table ends with an empty row. */
extern const struct check required_checks[];
extern const struct check optional_checks[];
extern const struct check program_checks[];
extern const struct check engine_checks[];

/* Fails a trial because an earlier check, of that name, has failed. */
int trial_skip(struct trial *trial, const char *failed_check);
