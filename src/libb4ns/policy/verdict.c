/* SPDX-License-Identifier: MIT */
/* From a call's address to the policy's verdict on it. See policy.h. */
#include <string.h>

#include "base/cleanup.h"
#include "base/routing.h"
#include "policy.h"

static struct verdict inside(const char *reason)
{
	return (struct verdict){ .kind = VERDICT_INSIDE, .reason = reason };
}

bool policy_is_local(const struct own_network *own, const struct in6_addr *ip)
{
	for (size_t i = 0; i < own->count; i++)
		if (ip_equal(&own->addresses[i].ip, ip))
			return true;
	return ip_is_loopback(ip);
}

struct address policy_listener_address(const struct publish *rule, bool v4)
{
	struct address to = rule->host;

	if (ip_is_any(&to.ip))
		to.ip = ip_loopback(rule->both_families ? v4 : ip_is_v4(&to.ip));
	return to;
}

static bool is_ignored(const struct b4ns_policy *policy, const struct in6_addr *ip)
{
	for (size_t i = 0; i < policy->ignored_count; i++)
		if (subnet_contains(&policy->ignored[i], ip))
			return true;
	return false;
}

static struct verdict to_host(const struct b4ns_policy *policy, const struct address *to,
			      const char *reason)
{
	return (struct verdict){ VERDICT_HOST, *to, .reason = reason,
				 .source = ip_is_loopback(&to->ip)
						   ? NULL
						   : policy_outbound(policy, ip_is_v4(&to->ip)) };
}

static struct verdict by_rule(const struct b4ns_policy *policy, const struct address *to,
			      const struct egress_rule *rule)
{
	struct verdict verdict = to_host(policy, to, rule ? "--allow" : "an outside address");

	if (rule ? !rule->allow : policy->egress.allows != 0)
		verdict = (struct verdict){ VERDICT_REFUSE,
					    .reason = rule ? "--deny" : "no --allow matches" };
	verdict.rule = rule ? rule->text : NULL;
	return verdict;
}

/* The first rule from `start` on that matches the destination, or the address that it stands for.
 */
static const struct egress_rule *first_match(const struct b4ns_policy *policy, size_t start,
					     const struct own_network *own,
					     const struct address *to)
{
	const struct egress_rule *rule = egress_match(&policy->egress, start, to, own->is_host);
	struct address translated = { .port = to->port };

	if (!own->path.is_host)
		return rule;
	memcpy(&translated.ip, own->path.translated, sizeof(translated.ip));

	const struct egress_rule *other = egress_match(&policy->egress, start, &translated, true);
	return !rule || (other && other < rule) ? other : rule;
}

/* What a default allows, the container's own rules may still deny. */
static const struct egress_rule *deciding_rule(const struct b4ns_policy *policy,
					       const struct own_network *own,
					       const struct address *to)
{
	const struct egress_rule *rule = first_match(policy, 0, own, to);

	if (!rule || !rule->allow || !policy->defaults.rules)
		return rule;
	return first_match(policy, policy->defaults.rules, own, to) ?: rule;
}

/* Another node's entry leads only where the container could have dialled itself. */
static bool shortcut_is_sound(const struct b4ns_policy *policy, const struct own_network *own,
			      const struct address *dialled)
{
	const struct address *to = &own->shortcut.to;

	if (own->shortcut.kind == B4NS_SHORTCUT_NONE || ip_is_v4(&to->ip) != ip_is_v4(&dialled->ip))
		return false;
	if (own->path.kind == B4NS_PATH_CLOSED)
		return false;
	if (own->shortcut.kind == B4NS_SHORTCUT_LOCAL)
		return !ip_is_scoped(&to->ip) || ip_is_loopback(&to->ip);
	if (own->closed || ip_is_scoped(&to->ip) || is_ignored(policy, &to->ip))
		return false;

	const struct own_network node = { .is_host = own->shortcut.is_host };
	return by_rule(policy, to, deciding_rule(policy, &node, to)).kind == VERDICT_HOST;
}

static struct verdict by_shortcut(const struct b4ns_policy *policy, const struct own_network *own,
				  const struct address *dialled)
{
	struct verdict verdict = by_rule(policy, dialled, deciding_rule(policy, own, dialled));

	if (verdict.kind == VERDICT_HOST) {
		verdict = to_host(policy, &own->shortcut.to, "a neighbour's published port");
		verdict.needs_source = ip_is_loopback(&verdict.to.ip);
	}
	return verdict;
}

/* With no route for the address, the verdict has no targets. */
static struct verdict by_route(const struct b4ns_policy *policy, const struct own_network *own,
			       const struct address *service)
{
	unsigned first = 0, count = 0, turn = own->target_index;

	for (size_t i = own->closed ? policy->defaults.targets : 0; i < policy->target_count; i++)
		if (address_equal(&policy->targets[i].service, service) && count++ == 0)
			first = i;
	if (!count)
		return inside(NULL);

	const struct target *target = &policy->targets[first];
	for (turn %= count; turn;)
		turn -= address_equal(&(++target)->service, service);

	struct verdict verdict = to_host(policy, &target->to, "--route");
	if (target->path)
		verdict =
			(struct verdict){ VERDICT_UNIX, .reason = "--route", .path = target->path };
	verdict.route = first;
	verdict.targets = count;
	return verdict;
}

static struct verdict to_own_listener(const struct publish *listener, bool v4, int domain)
{
	const struct address to = policy_listener_address(listener, v4);

	if (domain == AF_INET && !ip_is_v4(&to.ip))
		return inside("published for IPv6 alone");
	return (struct verdict){ listener->path ? VERDICT_UNIX : VERDICT_HOST, to, listener,
				 "its own published port", .path = listener->path };
}

/* What the runtime has said of the destination, after --ignore. */
static struct b4ns_path path_of(const struct b4ns_policy *policy, const struct own_network *own,
				const struct in6_addr *ip)
{
	bool follow = policy->settings.ignore_auto || policy->ignored_count == 0;
	bool alone = own->path.kind == B4NS_PATH_NONE;

	for (size_t i = 0; alone && follow && i < own->count; i++)
		if (subnet_contains(&own->addresses[i].subnet, ip))
			return (struct b4ns_path){ B4NS_PATH_PRIVATE, .why = "--ignore auto" };
	if (own->path.kind != B4NS_PATH_PRIVATE && (ip_is_scoped(ip) || is_ignored(policy, ip)))
		return (struct b4ns_path){ alone ? B4NS_PATH_PRIVATE : B4NS_PATH_INSIDE,
					   .why = ip_is_scoped(ip) ? "a local address"
								   : "--ignore" };
	return alone ? (struct b4ns_path){ B4NS_PATH_OUTSIDE } : own->path;
}

static struct verdict by_path(const struct b4ns_policy *policy, const struct own_network *own,
			      const struct address *to)
{
	const struct b4ns_path path = path_of(policy, own, &to->ip);
	const struct verdict ruled = by_rule(policy, to, deciding_rule(policy, own, to));
	bool spared = path.kind == B4NS_PATH_PRIVATE && !ruled.rule;

	if (ruled.kind == VERDICT_REFUSE && !spared)
		return ruled;
	if (path.kind == B4NS_PATH_OUTSIDE)
		return ruled;
	if (path.kind == B4NS_PATH_CLOSED) {
		const struct egress_rule *rule =
			first_match(policy, policy->defaults.rules, own, to);

		if (rule && rule->allow)
			return by_rule(policy, to, rule);
	}
	return inside(path.why ?: "its own network");
}

struct verdict policy_connect(const struct b4ns_policy *policy, const struct own_network *own,
			      const struct publish *listener, const struct address *to, int domain)
{
	const struct verdict routed = by_route(policy, own, to);
	bool scoped = ip_is_scoped(&to->ip);

	if (routed.targets && !own->udp)
		return routed;
	if (listener)
		return to_own_listener(listener, ip_is_v4(&to->ip), domain);
	/* A forwarder carries link-local traffic to the host's link, so there the rules apply. */
	if (policy_is_local(own, &to->ip) || (scoped && own->path.kind == B4NS_PATH_NONE))
		return inside("a local address");
	if (!scoped && shortcut_is_sound(policy, own, to))
		return by_shortcut(policy, own, to);
	return by_path(policy, own, to);
}

bool policy_switches_all(const struct b4ns_policy *policy, const struct b4ns_path *outside)
{
	if (outside->kind == B4NS_PATH_CLOSED)
		return !egress_restricts(&policy->egress, policy->defaults.rules) &&
		       policy->egress.count > policy->defaults.rules;
	return outside->kind == B4NS_PATH_NONE || outside->kind == B4NS_PATH_OUTSIDE;
}

struct verdict policy_bind(const struct b4ns_policy *policy, const struct address *local,
			   bool v6only, bool udp, bool closed)
{
	bool v4 = ip_is_v4(&local->ip), any = ip_is_any(&local->ip);
	bool dual_stack = any && !v4 && !v6only;

	if (!any && ip_is_scoped(&local->ip))
		return inside("a local address");
	for (size_t i = closed ? policy->defaults.publishes : 0; i < policy_published(policy);
	     i++) {
		const struct publish *rule = &policy->publishes[i];
		struct address to = rule->host;

		if (rule->both_families)
			to.ip = ip_any(v4);
		if (rule->port == local->port && rule->udp == udp &&
		    (dual_stack || ip_is_v4(&to.ip) == v4))
			return (struct verdict){ rule->path ? VERDICT_UNIX : VERDICT_HOST, to, rule,
						 "--publish", .path = rule->path };
	}
	return inside("not published");
}

static bool read_address(struct address *address, const struct sockaddr *given, size_t length)
{
	struct raw_address raw = { .length = length < sizeof(raw.storage) ? length
									  : sizeof(raw.storage) };

	memcpy(&raw.storage, given, raw.length);
	return address_from_raw(address, &raw, raw.any.sa_family);
}

static int tell(struct verdict verdict, const char **why)
{
	if (why)
		*why = verdict.reason;
	return verdict.kind == VERDICT_REFUSE ? -EACCES : verdict.kind != VERDICT_INSIDE;
}

int b4ns_policy_would_connect(const struct b4ns_policy *policy, const struct sockaddr *address,
			      size_t length, const char **why)
{
	struct own_network own = { 0 };
	cleanup_close int routing = -1;
	struct address to;

	if (!read_address(&to, address, length))
		return -EAFNOSUPPORT;
	if (ip_is_any(&to.ip))
		to.ip = ip_loopback(ip_is_v4(&to.ip));

	int r = policy_names_host(policy) ? routing_is_local(&routing, &to.ip, &own.is_host) : 0;
	return r < 0 ? r : tell(policy_connect(policy, &own, NULL, &to, address->sa_family), why);
}

int b4ns_policy_would_bind(const struct b4ns_policy *policy, const struct sockaddr *address,
			   size_t length, int v6only, const char **why)
{
	struct address local;

	return read_address(&local, address, length)
		       ? tell(policy_bind(policy, &local, v6only, false, false), why)
		       : -EAFNOSUPPORT;
}
