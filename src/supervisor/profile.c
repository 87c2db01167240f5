/* SPDX-License-Identifier: MIT */
/*
 * Chooses the traps for a printed profile. A container's filter is fixed when it starts, so the
 * profile also has the traps for the ports and rules that a container may add in its own flags.
 */
#include "profile.h"

#include <stdio.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/file.h"
#include "base/json.h"
#include "cli/flags.h"
#include "cli/log.h"

#define BASE_MAX (1 << 20)

static int read_base(const char *path, char **text)
{
	int r = file_read_text(path, BASE_MAX, text);

	if (r == -EFBIG)
		return log_failure(r, "%s: a base profile may have at most 1 MiB", path);
	if (r == -EILSEQ)
		return log_failure(r, "%s: not JSON text: save it as UTF-8", path);
	if (r < 0)
		return log_failure(r, "cannot read the base profile %s: %m", path);
	return 0;
}

/* Applies the flags in the base's listenerMetadata. A trial merge validates it and finds them. */
static int apply_base_flags(struct b4ns_policy *policy, const char *listener_path, const char *base,
			    struct b4ns_error *error)
{
	cleanup_free char *json = NULL;
	int r = b4ns_filter_profile(&json, listener_path, B4NS_TRAP_CORE, base, error);

	if (r < 0)
		return r;

	cleanup_json cJSON *profile = cJSON_Parse(json);

	if (!profile)
		return error_set(error, -ENOMEM, "%m");

	/* Skip the first word, --traps=, which the merge has added. */
	const char *flags = strchrnul(json_text(profile, "listenerMetadata"), ' ');

	return flags_parse_metadata(flags, SOURCE_METADATA, policy, error);
}

/*
 * Publishes a dummy port, to learn what a container's own -p would need: nothing, with
 * --ignore-bind. If the dummy clashes with a real port, that one needs the same traps.
 */
static unsigned choose_traps(struct b4ns_policy *policy, const struct shortcut_scope *scope)
{
	b4ns_policy_set(policy, "publish", "1:1", NULL);
	return B4NS_TRAP_CORE | B4NS_TRAP_DUP | b4ns_policy_traps(policy) |
	       shortcut_scope_traps(scope);
}

static int make_profile(char **json, struct b4ns_policy *policy, const struct shortcut_scope *scope,
			const char *listener_path, const char *base, struct b4ns_error *error)
{
	int r = base ? apply_base_flags(policy, listener_path, base, error) : 0;

	if (r < 0)
		return r;

	unsigned traps = choose_traps(policy, scope);

	r = b4ns_filter_profile(json, listener_path, traps | B4NS_TRAP_SOCKET, base, error);
	if (r != -EINVAL)
		return r;

	/* The base may prevent trapping socket(). Only egress rules and --udp depend on that. */
	traps &= ~B4NS_TRAP_EARLY;
	r = b4ns_filter_profile(json, listener_path, traps | B4NS_TRAP_SOCKET, base, error);
	if (r == -EINVAL && !b4ns_policy_restricts(policy))
		return b4ns_filter_profile(json, listener_path, traps, base, error);
	return r;
}

int profile_print(struct b4ns_policy *policy, const struct shortcut_scope *scope,
		  const char *listener_path, const char *base_path)
{
	cleanup_free char *base = NULL;
	cleanup_free char *json = NULL;
	struct b4ns_error error;
	int r = *base_path ? read_base(base_path, &base) : 0;

	if (r < 0)
		return r;
	r = make_profile(&json, policy, scope, listener_path, base, &error);
	if (r < 0 && base)
		return log_failure(r, "%s: %s", base_path, error.message);
	if (r < 0)
		return log_failure(r, "%s", error.message);
	if (puts(json) == EOF || fflush(stdout) == EOF)
		return log_failure(-errno, "cannot write the profile: %m");
	return 0;
}
