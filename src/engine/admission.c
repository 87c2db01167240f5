/* SPDX-License-Identifier: MIT */
/* The cases in which egress rules or a firewall would not hold, each with its message. */
#include "admission.h"

#include <errno.h>
#include <string.h>

#include "base/digest.h"
#include "base/error.h"
#include "cli/log.h"
#include "interface/interface.h"

#define WOULD_NOT_HOLD "the egress rules would not hold, as "

void admission_describe_rules(struct status_traits *traits, const struct b4ns_policy *rules)
{
	struct b4ns_rule rule;

	traits->restricted = b4ns_policy_restricts(rules);
	traits->has_names = b4ns_policy_has_names(rules);
	traits->own_rules = 0;
	if (!traits->restricted)
		return;
	for (size_t i = 0; b4ns_policy_rule(rules, i, &rule) > 0; i++) {
		const char *name = rule.name ?: "";

		if (rule.is_default)
			continue;
		traits->own_rules =
			digest_add(traits->own_rules, &rule,
				   offsetof(struct b4ns_rule, protocol) + sizeof(rule.protocol));
		traits->own_rules = digest_add(traits->own_rules, name, strlen(name));
	}
}

bool admission_has_own_allow(const struct b4ns_policy *rules)
{
	struct b4ns_rule rule;

	for (size_t i = 0; b4ns_policy_rule(rules, i, &rule) > 0; i++)
		if (rule.allow && !rule.is_default)
			return true;
	return false;
}

int admission_check_ports(const struct b4ns_policy *policy, bool may_get_interface,
			  struct b4ns_error *error)
{
	if (may_get_interface)
		return 0;
	return interface_check_unneeded(
		policy, "a container gets one if it has no network and its own flags ask for it",
		error);
}

/* A network has one DNS relay, with one container's rules. */
static int check_names(const struct admission_request *request, struct b4ns_error *error)
{
	if (request->traits.has_names && request->others.any_pid)
		return error_set(error, -EPERM,
				 WOULD_NOT_HOLD "some are by name, and it shares its network with "
						"another container: give it one of its own");
	if (request->traits.has_names && request->has_network)
		return error_set(error, -EPERM,
				 WOULD_NOT_HOLD
				 "some are by name, and on its engine's network lookups do not "
				 "pass b4ns: run it without a network, or use addresses");
	if (request->others.has_names)
		return error_set(error, -EPERM,
				 "a container with egress rules by name cannot share its network");
	return 0;
}

int admission_check(const struct admission_request *request, struct b4ns_error *error)
{
	const struct status_traits *traits = &request->traits;
	const struct netns_members *others = &request->others;

	if (traits->restricted && request->exemption)
		return error_set(error, -EPERM,
				 WOULD_NOT_HOLD "%s: change that, or remove the rules, which may "
						"be defaults from a settings file",
				 request->exemption);
	int r = check_names(request, error);

	if (r < 0 || !request->has_network)
		return r;
	if (traits->restricted && traits->net_admin)
		return error_set(error, -EPERM,
				 WOULD_NOT_HOLD
				 "it has CAP_NET_ADMIN, and could remove their firewall: "
				 "drop that capability, or remove the rules");
	if (traits->restricted && others->net_admin)
		return error_set(error, -EPERM,
				 WOULD_NOT_HOLD
				 "a container that shares its network has CAP_NET_ADMIN, and "
				 "could remove their firewall");
	if (traits->net_admin && others->restricted)
		return error_set(error, -EPERM,
				 "a container that shares its network has egress rules, and "
				 "with CAP_NET_ADMIN this one could remove their firewall");
	if (traits->net_admin && others->pasta_ports)
		return error_set(
			error, -EPERM,
			"it has CAP_NET_ADMIN, but its firewall would not see the clients "
			"of a container that shares its network, whose ports are on host "
			"sockets: set ignore-bind for that container, or put both in a pod");
	/* Containers are reloaded one by one, so their rules differ for a while. */
	if (others->other_rules && !traits->pod_infra && !request->running)
		return error_set(error, -EINVAL,
				 "a container that shares its network has different rules, and "
				 "one firewall holds for both: give them the same egress rules");
	return 0;
}
