/* SPDX-License-Identifier: MIT */
/* The policy object: its lifetime, and what can be read from it without an address. */
#include "policy.h"

#include <string.h>

#include "base/cleanup.h"
#include "base/error.h"

int b4ns_policy_new(struct b4ns_policy **policy)
{
	*policy = calloc(1, sizeof(**policy));
	if (!*policy)
		return -ENOMEM;
	(*policy)->references = 1;
	return 0;
}

/* The count is atomic, since contexts in several threads may have been given one const policy. */
const struct b4ns_policy *policy_hold(const struct b4ns_policy *policy)
{
	__atomic_add_fetch(&((struct b4ns_policy *)policy)->references, 1, __ATOMIC_RELAXED);
	return policy;
}

void policy_release(const struct b4ns_policy *policy)
{
	b4ns_policy_free((struct b4ns_policy *)policy);
}

void policy_truncate(struct b4ns_policy *policy, const struct b4ns_policy *earlier)
{
	while (policy->publish_count > earlier->publish_count) {
		struct publish *rule = &policy->publishes[--policy->publish_count];

		close_fd(&rule->reservation);
		free(rule->path);
	}
	while (policy->target_count > earlier->target_count)
		free(policy->targets[--policy->target_count].path);
	policy->ignored_count = earlier->ignored_count;
	egress_truncate(&policy->egress, earlier->egress.count);
}

void b4ns_policy_free(struct b4ns_policy *policy)
{
	if (!policy || __atomic_sub_fetch(&policy->references, 1, __ATOMIC_ACQ_REL) > 0)
		return;
	policy_truncate(policy, &(struct b4ns_policy){ 0 });
	egress_free(&policy->egress);
	free(policy->publishes);
	free(policy->ignored);
	free(policy->targets);
	free(policy->history.bytes);
	free(policy);
}

/* Whether one of the policy's flags reached this path through a symbolic link. */
static bool has_linked_path(const struct b4ns_policy *policy, const char *path)
{
	for (size_t i = 0; i < policy->publish_count; i++)
		if (policy->publishes[i].linked && strcmp(policy->publishes[i].path, path) == 0)
			return true;
	for (size_t i = 0; i < policy->target_count; i++)
		if (policy->targets[i].linked && strcmp(policy->targets[i].path, path) == 0)
			return true;
	return false;
}

bool policy_path_has_untrusted_link(const struct b4ns_policy *policy,
				    const struct b4ns_policy *trusted, const char *path)
{
	return policy != trusted && has_linked_path(policy, path) &&
	       !has_linked_path(trusted, path);
}

static int refuse_link(const char *path, struct b4ns_error *error)
{
	return error_set(error, -EINVAL,
			 "a symbolic link now leads to unix:%s, and a container may have made it: "
			 "if that is the socket meant, give that path",
			 path);
}

int policy_check_links(const struct b4ns_policy *policy, const struct b4ns_policy *trusted,
		       struct b4ns_error *error)
{
	for (size_t i = 0; i < policy->publish_count; i++) {
		const struct publish *rule = &policy->publishes[i];

		if (rule->linked && !has_linked_path(trusted, rule->path))
			return refuse_link(rule->path, error);
	}
	for (size_t i = 0; i < policy->target_count; i++) {
		const struct target *target = &policy->targets[i];

		if (target->linked && !has_linked_path(trusted, target->path))
			return refuse_link(target->path, error);
	}
	return 0;
}

size_t policy_port_count(const struct b4ns_policy *policy)
{
	if (policy->publish_count == 0)
		return 0;

	const struct publish *last = &policy->publishes[policy->publish_count - 1];

	return last->ports_before + 1 + last->more_ports;
}

size_t policy_publish_count(const struct b4ns_policy *policy)
{
	return policy->settings.ignore_bind ? 0 : policy->publish_count;
}

bool publish_has_family(const struct publish *rule, bool v4)
{
	return rule->both_families || ip_is_v4(&rule->host.ip) == v4;
}

bool publish_has_port(const struct publish *rule, uint16_t port, bool udp)
{
	return rule->udp == udp && port >= rule->port && port - rule->port <= rule->more_ports;
}

bool publish_is_relayed(const struct b4ns_policy *policy, const struct publish *rule)
{
	return rule->udp && !policy->settings.udp;
}

struct publish publish_in_range(const struct publish *first, uint16_t port)
{
	struct publish rule = *first;

	rule.port = port;
	rule.host.port += port - first->port;
	rule.more_ports = 0;
	return rule;
}

static int compare_port_index(const void *key, const void *element)
{
	const struct publish *rule = element;
	size_t index = *(const size_t *)key;

	if (index < rule->ports_before)
		return -1;
	return index - rule->ports_before > rule->more_ports;
}

int b4ns_policy_port(const struct b4ns_policy *policy, size_t index, struct b4ns_port *port)
{
	size_t count = policy_publish_count(policy);
	const struct publish *range = count ? bsearch(&index, policy->publishes, count,
						      sizeof(*range), compare_port_index)
					    : NULL;

	if (!range)
		return 0;

	const struct publish rule =
		publish_in_range(range, range->port + index - range->ports_before);

	*port = (struct b4ns_port){
		.protocol = rule.udp ? IPPROTO_UDP : IPPROTO_TCP,
		.port = rule.port,
		.host = address_to_endpoint(&rule.host),
		.path = rule.path,
	};
	return 1;
}

unsigned policy_route_traps(const struct b4ns_policy *policy)
{
	unsigned traps = 0;

	for (size_t i = 0; i < policy->target_count; i++) {
		traps |= B4NS_TRAP_NAMES;
		if (policy->targets[i].path)
			traps |= B4NS_TRAP_UNIX;
	}
	return traps;
}

/*
 * getsockname and getpeername (B4NS_TRAP_NAMES) need a trap only where a socket's real
 * addresses differ from those that the program gave: with routes, published ports and UDP.
 */
unsigned b4ns_policy_traps(const struct b4ns_policy *policy)
{
	unsigned traps = B4NS_TRAP_CORE | policy_route_traps(policy);

	/* Not by default: a runtime's own filter may have rules for socket. */
	if (policy->settings.early_sockets == EARLY_SOCKETS_ON)
		traps |= B4NS_TRAP_EARLY;
	if (policy->settings.trap_accept ||
	    ((policy->settings.wants_accept || policy->settings.publish_loopback) &&
	     policy_publish_count(policy)))
		traps |= B4NS_TRAP_ACCEPT | B4NS_TRAP_NAMES;
	if (policy->settings.udp)
		traps |= B4NS_TRAP_UDP | B4NS_TRAP_NAMES;
	for (size_t i = 0; i < policy_publish_count(policy); i++) {
		if (!publish_is_relayed(policy, &policy->publishes[i]))
			traps |= B4NS_TRAP_NAMES;
		if (policy->publishes[i].path)
			traps |= B4NS_TRAP_UNIX;
	}
	return traps;
}

void b4ns_policy_end_defaults(struct b4ns_policy *policy)
{
	policy->defaults.publishes = policy->publish_count;
	policy->defaults.targets = policy->target_count;
	policy->defaults.rules = policy->egress.count;
	if (policy->settings.interface == B4NS_INTERFACE_ON)
		policy->settings.interface = B4NS_INTERFACE_ON_BY_DEFAULTS;
	policy_history_end_defaults(&policy->history);
}

int b4ns_policy_interface(const struct b4ns_policy *policy)
{
	return policy->settings.interface;
}

int b4ns_policy_rule(const struct b4ns_policy *policy, size_t index, struct b4ns_rule *rule)
{
	if (index >= policy->egress.count)
		return 0;

	const struct egress_rule *ours = &policy->egress.rules[index];
	bool host = ours->subnet.bits == EGRESS_HOST;

	*rule = (struct b4ns_rule){ .bits = host || ours->name ? 0 : ours->subnet.bits,
				    .host = host,
				    .allow = ours->allow,
				    .is_default = index < policy->defaults.rules,
				    .first_port = ours->first_port,
				    .last_port = ours->last_port,
				    .protocol = ours->protocol,
				    .name = ours->name };
	memcpy(rule->ip, &ours->subnet.ip, sizeof(rule->ip));
	return 1;
}

int b4ns_policy_restricts(const struct b4ns_policy *policy)
{
	const struct egress *egress = &policy->egress;

	return egress_restricts(egress, 0) || egress_restricts(egress, policy->defaults.rules);
}

bool policy_names_host(const struct b4ns_policy *policy)
{
	return policy->egress.of_length[EGRESS_HOST] != 0;
}

const struct in6_addr *policy_outbound(const struct b4ns_policy *policy, bool v4)
{
	return ip_is_any(&policy->settings.outbound[v4]) ? NULL : &policy->settings.outbound[v4];
}

bool policy_publishes(const struct b4ns_policy *policy, uint16_t port, bool udp)
{
	for (size_t i = 0; i < policy_publish_count(policy); i++) {
		const struct publish *rule = &policy->publishes[i];

		if (publish_has_port(rule, port, udp))
			return true;
	}
	return false;
}

const struct publish *policy_find_host(const struct b4ns_policy *policy, const struct address *host)
{
	const struct in6_addr any = ip_any(ip_is_v4(&host->ip));

	for (size_t i = 0; i < policy_publish_count(policy); i++) {
		const struct publish *rule = &policy->publishes[i];

		if (rule->udp || rule->path || rule->host.port != host->port)
			continue;
		if (rule->both_families || ip_equal(&rule->host.ip, &any) ||
		    ip_equal(&rule->host.ip, &host->ip))
			return rule;
	}
	return NULL;
}
