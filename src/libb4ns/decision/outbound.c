/* SPDX-License-Identifier: MIT */
/* Holding the rules in force, and asking the runtime about the container's network and names. */
#include "outbound.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/routing.h"

#define REMOTE_FOR_MS 1000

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

/*
 * A route lookup would add a tenth to each connect. All that a recent answer can miss is an address
 * that the host has gained since, and which the container could reach a moment ago.
 */
static int find_whether_host(struct outbound *outbound, const struct in6_addr *ip, bool *is_host)
{
	struct remote_address *recent =
		&outbound->remote[ip->s6_addr[15] % ARRAY_SIZE(outbound->remote)];
	const int64_t now = now_ms();

	if (now < recent->until_ms && ip_equal(&recent->ip, ip))
		return 0;

	int r = routing_is_local(&outbound->routing, ip, is_host);

	if (r == 0 && !*is_host)
		*recent = (struct remote_address){ .ip = *ip, .until_ms = now + REMOTE_FOR_MS };
	return r;
}

int outbound_add_names(struct outbound *outbound, const struct address *to,
		       struct connect_facts *facts)
{
	if (!outbound->next_name)
		return b4ns_policy_has_names(outbound->rules) ? -EACCES : 0;

	const struct b4ns_endpoint endpoint = address_to_endpoint(to);
	bool is_host = facts->passes_mirror || facts->path.is_host;
	char name[B4NS_NAME_SIZE];
	size_t cursor = 0;
	int r = 0;

	if (!is_host && policy_allows_names(outbound->rules))
		r = find_whether_host(outbound, &to->ip, &is_host);
	if (r < 0)
		return r;
	while ((r = outbound->next_name(outbound->names_data, &endpoint, &cursor, name)) > 0) {
		name[sizeof(name) - 1] = '\0';
		policy_add_name(outbound->rules, facts, to, is_host, name);
	}
	return r;
}
