/* SPDX-License-Identifier: MIT */
/* The library merges our rules into a profile. This adds what only b4ns-oci knows. */
#include "profile.h"

#include <string.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/json.h"
#include "cli/log.h"
#include "text.h"
#include "worker/reservation.h"

bool profile_has_metadata(const char *profile)
{
	cleanup_json cJSON *json = cJSON_Parse(profile);

	return *json_text(json, "listenerMetadata") != '\0';
}

/* Replaces *profile, which may be NULL, by the text of json. */
static int print_profile(char **profile, const cJSON *json, struct b4ns_error *error)
{
	char *text = cJSON_PrintUnformatted(json);

	if (!text)
		return error_set(error, -ENOMEM, "%m");
	free(*profile);
	*profile = text;
	return 0;
}

int profile_build(char **profile, const char *base, const char *listener, const char *flags,
		  unsigned traps, struct b4ns_error *error)
{
	cleanup_free char *merged = NULL;
	int r = b4ns_filter_profile(&merged, listener, traps, base, error);

	if (r < 0)
		return r;

	/* The library has refused any number that cJSON would round. */
	cleanup_json cJSON *json = cJSON_Parse(merged);
	/* It has put one word, --traps=, before whatever metadata the base had. */
	const char *traps_word = json_text(json, "listenerMetadata");

	/* With Podman's --seccomp-policy=image, the image has written the base. */
	if (strchr(traps_word, ' '))
		return error_set(
			error, -EINVAL,
			"the seccomp profile has flags in its listenerMetadata, where an image "
			"could have put them: give them in " RESERVATION_SYSCTL);

	cleanup_free char *metadata = text_format("%s%s%s", traps_word, *flags ? " " : "", flags);

	if (!metadata || !json_set(json, "listenerMetadata", cJSON_CreateString(metadata)))
		return error_set(error, -ENOMEM, "%m");
	return print_profile(profile, json, error);
}

static bool add_flag(cJSON *flags, const char *flag)
{
	return json_lists(flags, flag) || cJSON_AddItemToArray(flags, cJSON_CreateString(flag));
}

int profile_add_filter_flag(char **profile, const char *flag, struct b4ns_error *error)
{
	cleanup_json cJSON *json = cJSON_Parse(*profile);
	bool had_list = cJSON_IsArray(json_get(json, "flags"));
	cJSON *flags = json_array(json, "flags");

	if (!flags)
		return error_set(error, -ENOMEM, "%m");
	/*
	 * crun and runc choose SPEC_ALLOW for a profile that has no list, so a new list keeps it.
	 */
	if (!had_list && !add_flag(flags, "SECCOMP_FILTER_FLAG_SPEC_ALLOW"))
		return error_set(error, -ENOMEM, "%m");
	if (!add_flag(flags, flag))
		return error_set(error, -ENOMEM, "%m");
	return print_profile(profile, json, error);
}
