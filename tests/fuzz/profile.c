/* SPDX-License-Identifier: MIT */
/* A base profile. The merge allows no call that the base did not, and connect never. */
#include "b4ns.h"
#include "base/json.h"
#include "fuzz.h"

#define TRAPS (B4NS_TRAP_CORE | B4NS_TRAP_NAMES | B4NS_TRAP_UNIX | B4NS_TRAP_UDP)

static bool allows(const cJSON *rule)
{
	const char *action = json_text(rule, "action");

	return !strcmp(action, "SCMP_ACT_ALLOW") || !strcmp(action, "SCMP_ACT_LOG");
}

static bool base_allows(const cJSON *base, const char *call)
{
	const cJSON *rule, *name;
	bool found = false;

	cJSON_ArrayForEach (rule, json_get(base, "syscalls")) {
		found |= allows(rule) && !strcmp(json_text(rule, "name"), call);
		cJSON_ArrayForEach (name, json_get(rule, "names"))
			found |= allows(rule) && !strcmp(name->valuestring, call);
	}
	return found;
}

void fuzz(char *input, size_t size)
{
	struct b4ns_error error = { "" };
	cleanup_free char *text = NULL;
	int r = b4ns_filter_profile(&text, "/listener", size % 2 ? TRAPS : B4NS_TRAP_CORE, input,
				    &error);

	if (r < 0) {
		assert(r == -EINVAL && !text && *error.message);
		return;
	}

	cleanup_json cJSON *base = cJSON_Parse(input), *merged = cJSON_Parse(text);
	const char *by_default = json_text(base, "defaultAction");
	const cJSON *rule, *name;

	assert(!strcmp(json_text(merged, "listenerPath"), "/listener"));
	assert(!strcmp(json_text(merged, "defaultAction"), by_default));
	cJSON_ArrayForEach (rule, json_get(merged, "syscalls")) {
		/* Runtimes drop a rule that has the default action. */
		if (!allows(rule) || !strcmp(json_text(rule, "action"), by_default))
			continue;
		cJSON_ArrayForEach (name, json_get(rule, "names"))
			assert(base_allows(base, name->valuestring) &&
			       strcmp(name->valuestring, "connect") != 0);
	}
}
