/* SPDX-License-Identifier: MIT */
/* --print-profile */
#include <stdio.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/json.h"
#include "cli/flags.h"
#include "cli/log.h"
#include "supervisor.h"

#define BASE_MAX (1 << 20)

/* text has room for BASE_MAX bytes and one more. */
static int read_base(const char *path, char *text)
{
	FILE *file = fopen(path, "re");
	size_t length = file ? fread(text, 1, BASE_MAX + 1, file) : 0;
	int r = !file || ferror(file) ? -errno : 0;

	if (file)
		fclose(file);
	if (r < 0)
		return log_failure(r, "cannot read the base profile %s: %m", path);
	if (length > BASE_MAX)
		return log_failure(-EFBIG, "%s: a base profile may have at most 1 MiB", path);
	if (memchr(text, '\0', length))
		return log_failure(-EINVAL, "%s: not JSON text: save it as UTF-8", path);
	text[length] = '\0';
	return 0;
}

/* The flags in the base's listenerMetadata. A first merge checks the base, and finds them. */
static int apply_base(struct b4ns_policy *policy, const char *listener_path, const char *base,
		      struct b4ns_error *error)
{
	cleanup_free char *json = NULL;
	int r = b4ns_filter_profile(&json, listener_path, B4NS_TRAP_CORE, base, error);

	if (r < 0)
		return r;

	cleanup_json cJSON *profile = cJSON_Parse(json);

	if (!profile)
		return describe_failure(error, -ENOMEM, "%m");
	/* The first word records the traps. */
	return flags_parse_metadata(strchrnul(json_text(profile, "listenerMetadata"), ' '),
				    SOURCE_METADATA, policy, error);
}

/*
 * A container may bring a -p of its own. Ask what one more port would need:
 * nothing, with --ignore-bind. It can clash only with one that needs the same.
 */
static unsigned traps_for(struct b4ns_policy *policy, const struct reach *reach)
{
	b4ns_policy_set(policy, "publish", "1:1", NULL);
	return B4NS_TRAP_CORE | B4NS_TRAP_DUP | b4ns_policy_traps(policy) | reach_traps(reach);
}

/* It may bring rules too. Unless there are some now, a base that will not have that trap is fine.
 */
static int make_profile(char **json, const char *listener_path, unsigned traps, const char *base,
			bool has_rules, struct b4ns_error *error)
{
	int r = b4ns_filter_profile(json, listener_path, traps | B4NS_TRAP_SOCKET, base, error);

	return r == -EINVAL && !has_rules
		       ? b4ns_filter_profile(json, listener_path, traps, base, error)
		       : r;
}

int profile_print(struct b4ns_policy *policy, const struct reach *reach, const char *listener_path,
		  const char *base_path)
{
	cleanup_free char *base = NULL;
	cleanup_free char *json = NULL;
	struct b4ns_error error;
	int r;

	if (*base_path) {
		base = malloc(BASE_MAX + 1);
		r = base ? read_base(base_path, base) : log_failure(-ENOMEM, "%s: %m", base_path);
		if (r < 0)
			return r;
	}
	r = base ? apply_base(policy, listener_path, base, &error) : 0;
	if (r >= 0)
		r = make_profile(&json, listener_path, traps_for(policy, reach), base,
				 b4ns_policy_restricts(policy), &error);
	if (r < 0)
		return log_failure(r, "%s%s%s", base_path, base ? ": " : "", error.message);
	if (puts(json) == EOF || fflush(stdout) == EOF)
		return log_failure(-errno, "cannot write the profile: %m");
	return 0;
}
