/* SPDX-License-Identifier: MIT */
/*
 * Merging a trap into the rules of an OCI seccomp profile, called the base.
 *
 * Our rules cannot simply be appended: in libseccomp an unconditional rule erases the others for
 * its call, and overlapping rules have no order. So each rule that allows a trapped call is
 * replaced by disjoint copies, some for the arguments that the trap catches and some for the rest.
 * A rule that denies stays as it is written, and wins over any rule that allows the same call. If
 * a rule cannot be divided exactly, the merge fails.
 */
#pragma once

#include "base/error.h"
#include "base/json.h"
#include "traps.h"

#define ALLOW "SCMP_ACT_ALLOW"
#define ERRNO "SCMP_ACT_ERRNO"
#define NOTIFY "SCMP_ACT_NOTIFY"
#define MASKED_EQ "SCMP_CMP_MASKED_EQ"

struct merge {
	cJSON *rules; /* the base's; trapped names are removed from those that allow */
	cJSON *added; /* ours, which go before them */
	const char *default_action;
	int default_errno;
	struct b4ns_error *error;
};

int merge_trap(struct merge *merge, const struct trap *trap, unsigned traps);
/* In place of merge_trap, for socketcall. */
int merge_socketcall(struct merge *merge, const struct trap *trap);

/* Sets the error to say what is wrong with the base, and returns -EINVAL. */
static inline int merge_refuse(const struct merge *merge, const char *subject, const char *problem)
{
	error_set(merge->error, -EINVAL, "cannot merge into the base profile: %s %s", subject,
		  problem);
	return -EINVAL;
}
