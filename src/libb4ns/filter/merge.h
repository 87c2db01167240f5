/* SPDX-License-Identifier: MIT */
/*
 * Merging a trap into the rules of an OCI profile.
 *
 * Rules cannot simply be appended: in libseccomp an unconditional rule erases
 * the others for its call, and overlapping rules have no order. So each rule
 * that allows a trapped call is replaced by disjoint copies, some for what the
 * trap catches and some for what it passes. What the base denies stays as it
 * is written, and wins over a rule that allows it too. What cannot be divided
 * exactly is refused.
 */
#pragma once

#include "base/json.h"
#include "traps.h"

#define ALLOW "SCMP_ACT_ALLOW"
#define ERRNO "SCMP_ACT_ERRNO"
#define NOTIFY "SCMP_ACT_NOTIFY"
#define MASKED_EQ "SCMP_CMP_MASKED_EQ"

struct merge {
	cJSON *rules; /* the base's, from which trapped names are taken out */
	cJSON *added; /* ours, which go before them */
	const char *default_action;
	int default_errno;
	struct b4ns_error *error;
};

int merge_trap(struct merge *merge, const struct trap *trap, unsigned traps);
int merge_socketcall(struct merge *merge, const struct trap *trap);

/* Says what is wrong with the base, and returns -EINVAL. */
int merge_refuse(const struct merge *merge, const char *subject, const char *problem);
