/* SPDX-License-Identifier: MIT */
/* When there is a table of lookups, and what must hold for it to be complete. */
#include "names.h"

#include "base/cleanup.h"
#include "base/error.h"
#include "cli/flags.h"
#include "cli/settings.h"
#include "resolver_daemons.h"

int names_share(struct names *names, const struct b4ns_policy *policy, struct b4ns_error *error)
{
	/* Under rules by address too, a denial names what was looked up. */
	const bool is_of_use = names->wanted || settings_have_file() ||
			       b4ns_policy_restricts(policy) || b4ns_policy_has_names(policy);

	names->fd = flag_dns && is_of_use ? lookups_create() : -ENOENT;
	if (names->fd >= 0 && !(names->table = lookups_map(names->fd))) {
		close_fd(&names->fd);
		names->fd = -errno;
	}
	return names_check(names, policy, error);
}

int names_check(const struct names *names, const struct b4ns_policy *rules,
		struct b4ns_error *error)
{
	if (names->table || !b4ns_policy_has_names(rules))
		return 0;
	if (!flag_dns)
		return error_set(
			error, -EINVAL,
			"egress rules by name would not hold, as the DNS relay is turned off");
	return error_set(error, names->fd, "cannot record lookups for the rules by name: %m");
}

void names_serve(const struct names *names, struct b4ns_context *context,
		 const struct b4ns_policy *rules)
{
	if (!names->table)
		return;
	b4ns_context_set_names(context, lookups_next, names->table);
	if (names->wanted || b4ns_policy_has_names(rules))
		resolver_daemons_deny(context);
}

void names_release(struct names *names)
{
	if (!names->table)
		return;
	lookups_unmap(take_pointer(names->table));
	close_fd(&names->fd);
}
