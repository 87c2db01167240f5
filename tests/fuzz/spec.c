/* SPDX-License-Identifier: MIT */
/* A request to b4nsd. It yields only the flags meant for it, and its echo yields the same. */
#include "spec.h"

#include <fnmatch.h>

#include "base/json.h"
#include "fuzz.h"

#define MEANT "--@(socket=/|pid-file=/|log-file=/|ignore=|ignore-bind=true|publish=)*"

void fuzz(char *input, size_t size)
{
	__attribute__((cleanup(spec_release))) struct spec spec = { 0 }, again = { 0 };
	struct b4ns_error error = { "" };
	const cJSON *flag;

	if (spec_parse(&spec, input, size, &error) < 0) {
		assert(*error.message);
		return;
	}
	assert(*spec.id && *spec.id != '.' && !strpbrk(spec.id, "/%?# "));
	cJSON_ArrayForEach (flag, spec.flags)
		assert(fnmatch(MEANT, flag->valuestring, FNM_EXTMATCH) == 0);

	cleanup_free char *echo = cJSON_PrintUnformatted(spec.json);

	assert(spec_parse(&again, echo, strlen(echo), &error) == 0);
	assert(cJSON_Compare(spec.flags, again.flags, true));
}
