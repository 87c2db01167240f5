/* SPDX-License-Identifier: MIT */
/* What holds for a policy, whichever way its flags came. */
#pragma once

#include "fuzz.h"
#include "policy/policy.h"

/* All that the policy says, as text to be freed. */
char *policy_dump(const struct b4ns_policy *policy);
/* b4ns_policy_set, whose failure must have a message and change nothing. */
int policy_try(struct b4ns_policy *policy, const char *name, const char *value);
/* Checks the verdict on each address that the policy names, and on loopback. Frees the policy. */
void policy_finish(struct b4ns_policy *policy);
