/* SPDX-License-Identifier: MIT */
/* Policy flags: on each line a name, and after a space its value. */
#include "policies.h"

void fuzz(char *input, size_t size)
{
	struct b4ns_policy *policy;

	(void)size;
	assert(b4ns_policy_new(&policy) == 0);
	for (char *line; (line = strsep(&input, "\n"));) {
		const char *name = strsep(&line, " ");

		if (strcasecmp(name, "config") != 0) /* it would open any file */
			policy_try(policy, name, line);
	}
	policy_finish(policy);
}
