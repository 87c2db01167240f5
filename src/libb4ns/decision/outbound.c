/* SPDX-License-Identifier: MIT */
/* Holding the rules in force, and asking the runtime about the container's own network. */
#include "outbound.h"

#include "base/cleanup.h"

void outbound_set_rules(struct outbound *outbound, const struct b4ns_policy *rules)
{
	const struct b4ns_policy *old = outbound->rules;

	outbound->rules = policy_hold(rules);
	policy_release(old);
	outbound->restricts = b4ns_policy_restricts(rules);
	outbound->rules_version++;
	outbound->has_guesses = false;
	free(take_pointer(outbound->round_robin));
}

void outbound_free(struct outbound *outbound)
{
	policy_release(outbound->rules);
	free(outbound->round_robin);
	close_fd(&outbound->spare.sock);
	close_fd(&outbound->routing);
	close_fd(&outbound->diag);
}

int outbound_find_path(const struct outbound *outbound, const struct address *to, int type,
		       struct b4ns_path *path)
{
	*path = (struct b4ns_path){ .kind = B4NS_PATH_NONE };
	if (!outbound->find_path)
		return 0;
	if (!to)
		return outbound->find_path(outbound->path_data, NULL, type, path);

	const struct b4ns_endpoint endpoint = address_to_endpoint(to);
	return outbound->find_path(outbound->path_data, &endpoint, type, path);
}

int outbound_is_closed(const struct outbound *outbound, int type, bool *closed)
{
	struct b4ns_path outside;
	int r = outbound_find_path(outbound, NULL, type, &outside);

	*closed = outside.kind == B4NS_PATH_CLOSED;
	return r;
}
