/* SPDX-License-Identifier: MIT */
/* A --config file. It counts whole or not at all, and its line endings make no difference. */
#include "policies.h"

static char *outcome(const char *text, size_t size)
{
	struct b4ns_policy *policy;

	assert(b4ns_policy_new(&policy) == 0);
	assert(policy_try(policy, "publish", "8080:80") == 0);

	int r = policy_try(policy, "config", put_file("policy.conf", text, size));
	char *dump = r < 0 ? strdup("refused") : policy_dump(policy);

	policy_finish(policy);
	return dump;
}

void fuzz(char *input, size_t size)
{
	cleanup_free char *crlf = with_crlf(input);
	cleanup_free char *plain = outcome(input, size);
	cleanup_free char *other = strlen(input) < size ? NULL : outcome(crlf, strlen(crlf));

	assert(!strcmp(plain, other ?: "refused"));
}
