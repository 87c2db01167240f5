/* SPDX-License-Identifier: MIT */
/* listenerMetadata, by the command line's parser. The working directory makes no difference. */
#include "filter/metadata.h"
#include "cli/flags.h"
#include "policies.h"

static char *outcome(const char *text, const char *directory)
{
	struct b4ns_error error = { "" };
	struct b4ns_policy *policy;

	assert(chdir(directory) == 0 && b4ns_policy_new(&policy) == 0);

	int r = flags_parse_metadata(text, SOURCE_METADATA, policy, &error);
	char *dump = r < 0 ? strdup("refused") : policy_dump(policy);

	assert(r == 0 || *error.message);
	policy_finish(policy);
	return dump;
}

void fuzz(char *input, size_t size)
{
	(void)size;
	/* Two would open any file, and the third names the working directory. */
	if (strstr(input, "--config") || strstr(input, "--defaults") || strstr(input, "cwd") ||
	    traps_cut_word(input, NULL) < 0)
		return;
	assert(traps_cut_word(input, NULL) == 0);

	cleanup_free char *here = outcome(input, "/");
	cleanup_free char *there = outcome(input, "/usr");

	assert(!strcmp(here, there));
}
