/* SPDX-License-Identifier: MIT */
/*
 * From a call's address to the policy's verdict on it. Everything here is pure:
 * the caller supplies the facts, and nothing makes a system call, allocates or
 * keeps state. policy_connect follows the order given in b4ns-policy(5).
 */
#include "policy.h"

static struct verdict stay_inside(const char *reason)
{
	return (struct verdict){ .kind = VERDICT_INSIDE, .reason = reason };
}

static struct verdict use_host(const struct b4ns_policy *policy, const struct address *to,
			       const char *reason)
{
	struct verdict verdict = { .kind = VERDICT_HOST, .to = *to, .reason = reason };

	if (!ip_is_loopback(&to->ip))
		verdict.source = policy_outbound(policy, ip_is_v4(&to->ip));
	return verdict;
}

static struct verdict use_published(const struct publish *rule, const struct address *to,
				    const char *reason)
{
	return (struct verdict){
		.kind = rule->path ? VERDICT_UNIX : VERDICT_HOST,
		.to = *to,
		.publish = rule,
		.reason = reason,
		.path = rule->path,
	};
}

bool policy_is_local(const struct connect_facts *facts, const struct in6_addr *ip)
{
	for (size_t i = 0; i < facts->count; i++)
		if (ip_equal(&facts->addresses[i].ip, ip))
			return true;
	return ip_is_loopback(ip);
}

bool policy_is_mirrored(const struct connect_facts *facts, const struct in6_addr *ip)
{
	for (size_t i = 0; i < facts->count; i++)
		if (facts->addresses[i].is_mirrored && ip_equal(&facts->addresses[i].ip, ip))
			return !ip_is_scoped(ip);
	return false;
}

/* A mirrored address's subnet is the host's LAN. */
static bool is_in_own_subnet(const struct connect_facts *facts, const struct in6_addr *ip)
{
	for (size_t i = 0; i < facts->count; i++)
		if (!facts->addresses[i].is_mirrored &&
		    subnet_contains(&facts->addresses[i].subnet, ip))
			return true;
	return false;
}

bool policy_ignores(const struct b4ns_policy *policy, const struct in6_addr *ip)
{
	for (size_t i = 0; i < policy->ignored_count; i++)
		if (subnet_contains(&policy->ignored[i], ip))
			return true;
	return false;
}

static const struct egress_rule *earlier(const struct egress_rule *a, const struct egress_rule *b)
{
	return !a || (b && b < a) ? b : a;
}

/*
 * The first egress rule from index `start` on that matches the destination, or the host's
 * address that the container's network translates it to. NULL if there is none.
 */
static const struct egress_rule *first_by_address(const struct b4ns_policy *policy, size_t start,
						  const struct connect_facts *facts,
						  const struct address *to)
{
	const struct egress_rule *direct =
		egress_match(&policy->egress, start, to, facts->protocol, facts->is_host);

	if (!facts->path.is_host)
		return direct;

	const struct address host = { .ip = ip_from_bytes(AF_INET6, facts->path.translated),
				      .port = to->port };

	return earlier(direct, egress_match(&policy->egress, start, &host, facts->protocol, true));
}

static const struct egress_rule *first_own_match(const struct b4ns_policy *policy,
						 const struct connect_facts *facts,
						 const struct address *to)
{
	return earlier(facts->own_named,
		       first_by_address(policy, policy->defaults.rules, facts, to));
}

static struct verdict obey_rule(const struct b4ns_policy *policy, const struct egress_rule *rule,
				const struct address *to)
{
	struct verdict verdict = { .kind = VERDICT_REFUSE, .reason = "--deny" };

	if (rule->allow)
		verdict = use_host(policy, to, "--allow");
	verdict.rule = rule->text;
	return verdict;
}

/* What --allow and --deny alone say: VERDICT_HOST or VERDICT_REFUSE. */
static struct verdict by_egress_rules(const struct b4ns_policy *policy,
				      const struct connect_facts *facts, const struct address *to)
{
	const struct egress_rule *rule =
		earlier(facts->named, first_by_address(policy, 0, facts, to));

	/* The questions in a stream that never touches us cannot be checked. Datagrams' can. */
	if (to->port == DNS_PORT && facts->protocol != IPPROTO_UDP && policy_limits_lookups(policy))
		return (struct verdict){
			.kind = VERDICT_REFUSE,
			.reason = "with rules by name, only the resolvers take DNS over TCP"
		};
	if (!rule && policy->egress.allows)
		return (struct verdict){ .kind = VERDICT_REFUSE, .reason = "no --allow matches" };
	if (!rule)
		return use_host(policy, to, "an outside address");

	/* What a default allows, the container's own rules may still deny. */
	if (rule->allow && policy->defaults.rules) {
		const struct egress_rule *own_rule = first_own_match(policy, facts, to);

		if (own_rule)
			return obey_rule(policy, own_rule, to);
	}
	return obey_rule(policy, rule, to);
}

/* A route is all the targets of one service address, in the order given. */
struct route {
	unsigned first; /* an index into policy->targets */
	unsigned count; /* 0 if the address has no route */
};

static struct route find_route(const struct b4ns_policy *policy, const struct connect_facts *facts,
			       const struct address *service)
{
	/* Defaults never open a closed network. */
	size_t start = facts->closed ? policy->defaults.targets : 0;
	struct route route = { 0 };

	for (size_t i = start; i < policy->target_count; i++) {
		if (!address_equal(&policy->targets[i].service, service))
			continue;
		if (route.count == 0)
			route.first = i;
		route.count++;
	}
	return route;
}

/* index is less than route.count. Targets of other routes may lie between this one's. */
static const struct target *route_target(const struct b4ns_policy *policy, struct route route,
					 unsigned index)
{
	const struct target *first = &policy->targets[route.first];
	const struct target *target = first;

	while (index > 0) {
		target++;
		if (address_equal(&target->service, &first->service))
			index--;
	}
	return target;
}

static struct verdict by_route(const struct b4ns_policy *policy, const struct connect_facts *facts,
			       struct route route)
{
	const struct target *target =
		route_target(policy, route, facts->target_index % route.count);
	struct verdict verdict = { .kind = VERDICT_UNIX,
				   .reason = "--route",
				   .path = target->path };

	if (!target->path)
		verdict = use_host(policy, &target->to, "--route");
	verdict.route = route.first;
	verdict.targets = route.count;
	return verdict;
}

struct address policy_listener_address(const struct publish *rule, bool v4)
{
	struct address to = rule->host;

	if (ip_is_any(&to.ip))
		to.ip = ip_loopback(rule->both_families ? v4 : ip_is_v4(&to.ip));
	return to;
}

static struct verdict by_own_listener(const struct publish *listener, const struct address *to,
				      int domain)
{
	const struct address host = policy_listener_address(listener, ip_is_v4(&to->ip));

	if (domain == AF_INET && !ip_is_v4(&host.ip))
		return stay_inside("published for IPv6 alone");
	return use_published(listener, &host, "its own published port");
}

static bool may_take_shortcut(const struct b4ns_policy *policy, const struct connect_facts *facts,
			      const struct address *to)
{
	const struct address *shortcut = &facts->shortcut.to;

	if (facts->shortcut.kind == B4NS_SHORTCUT_NONE || facts->path.kind == B4NS_PATH_CLOSED)
		return false;
	if (ip_is_scoped(&to->ip) || ip_is_v4(&shortcut->ip) != ip_is_v4(&to->ip))
		return false;
	if (facts->shortcut.kind == B4NS_SHORTCUT_LOCAL)
		return !ip_is_scoped(&shortcut->ip) || ip_is_loopback(&shortcut->ip);

	/* Another node wrote this one, so it may lead only where the container could connect. */
	if (facts->closed || ip_is_scoped(&shortcut->ip) || policy_ignores(policy, &shortcut->ip))
		return false;

	const struct connect_facts node = { .is_host = facts->shortcut.is_host,
					    .protocol = facts->protocol };

	return by_egress_rules(policy, &node, shortcut).kind == VERDICT_HOST;
}

static struct verdict by_shortcut(const struct b4ns_policy *policy,
				  const struct connect_facts *facts, const struct address *to)
{
	struct verdict verdict = by_egress_rules(policy, facts, to);

	if (verdict.kind == VERDICT_REFUSE)
		return verdict;
	verdict = use_host(policy, &facts->shortcut.to, "a neighbour's published port");
	verdict.needs_source = ip_is_loopback(&verdict.to.ip);
	return verdict;
}

/* The path that the runtime reported, as --ignore amends it. Never B4NS_PATH_NONE. */
static struct b4ns_path effective_path(const struct b4ns_policy *policy,
				       const struct connect_facts *facts, const struct in6_addr *ip)
{
	bool has_network = facts->path.kind != B4NS_PATH_NONE;
	bool ignore_auto = policy->settings.ignore_auto || policy->ignored_count == 0;
	int kept_inside = has_network ? B4NS_PATH_INSIDE : B4NS_PATH_PRIVATE;

	if (facts->path.kind == B4NS_PATH_PRIVATE)
		return facts->path;
	if (!has_network && ignore_auto && is_in_own_subnet(facts, ip))
		return (struct b4ns_path){ .kind = B4NS_PATH_PRIVATE, .why = "--ignore auto" };
	if (ip_is_scoped(ip))
		return (struct b4ns_path){ .kind = kept_inside, .why = "a local address" };
	if (policy_ignores(policy, ip))
		return (struct b4ns_path){ .kind = kept_inside, .why = "--ignore" };
	if (!has_network)
		return (struct b4ns_path){ .kind = B4NS_PATH_OUTSIDE };
	return facts->path;
}

static struct verdict by_path(const struct b4ns_policy *policy, const struct connect_facts *facts,
			      const struct address *to)
{
	const struct b4ns_path path = effective_path(policy, facts, &to->ip);
	const struct verdict ruled = by_egress_rules(policy, facts, to);

	/* A --deny holds on every path. The denial that --allow implies spares a private one. */
	if (ruled.kind == VERDICT_REFUSE && (ruled.rule || path.kind != B4NS_PATH_PRIVATE))
		return ruled;
	if (path.kind == B4NS_PATH_OUTSIDE)
		return ruled;
	/* Only the container's own --allow opens a closed network. */
	if (path.kind == B4NS_PATH_CLOSED) {
		const struct egress_rule *rule = first_own_match(policy, facts, to);

		if (rule && rule->allow)
			return obey_rule(policy, rule, to);
	}
	return stay_inside(path.why ?: "its own network");
}

static struct verdict with_name(struct verdict verdict, const struct connect_facts *facts)
{
	verdict.name = *facts->name ? facts->name : NULL;
	return verdict;
}

struct verdict policy_connect(const struct b4ns_policy *policy, const struct connect_facts *facts,
			      const struct publish *listener, const struct address *to, int domain)
{
	const struct route route = find_route(policy, facts, to);

	if (route.count > 0 && facts->protocol == IPPROTO_TCP)
		return by_route(policy, facts, route);
	if (listener)
		return by_own_listener(listener, to, domain);
	if (policy_is_local(facts, &to->ip) && !facts->passes_mirror)
		return stay_inside("a local address");
	/* A forwarder carries link-local traffic to the host's link, so there the rules apply. */
	if (ip_is_scoped(&to->ip) && facts->path.kind == B4NS_PATH_NONE)
		return stay_inside("a local address");
	if (may_take_shortcut(policy, facts, to))
		return by_shortcut(policy, facts, to);
	return with_name(by_path(policy, facts, to), facts);
}

struct verdict policy_relay(const struct b4ns_policy *policy, const struct connect_facts *facts,
			    const struct address *to)
{
	const struct connect_facts routed = {
		.path = { .kind = facts->closed ? B4NS_PATH_CLOSED : B4NS_PATH_OUTSIDE,
			  .why = "a closed network" },
		.is_host = facts->is_host,
		.protocol = facts->protocol,
		.named = facts->named,
		.own_named = facts->own_named,
	};

	if (ip_is_scoped(&to->ip))
		return (struct verdict){ .kind = VERDICT_REFUSE, .reason = "a local address" };

	struct verdict verdict = by_path(policy, &routed, to);

	/* The packet is here because nothing inside took it. */
	if (verdict.kind == VERDICT_INSIDE)
		verdict.kind = VERDICT_REFUSE;
	return with_name(verdict, facts);
}

bool policy_allows_any_outside(const struct b4ns_policy *policy, const struct b4ns_path *outside)
{
	/* The container must have rules of its own, and they must allow everything. */
	if (outside->kind == B4NS_PATH_CLOSED)
		return policy->egress.count > policy->defaults.rules &&
		       !egress_restricts(&policy->egress, policy->defaults.rules);
	return outside->kind == B4NS_PATH_NONE || outside->kind == B4NS_PATH_OUTSIDE;
}

struct verdict policy_bind(const struct b4ns_policy *policy, const struct address *local,
			   bool v6only, bool udp, bool closed)
{
	bool v4 = ip_is_v4(&local->ip);
	bool wildcard = ip_is_any(&local->ip);
	bool dual_stack = wildcard && !v4 && !v6only;
	/* Defaults never open a closed network. */
	size_t start = closed ? policy->defaults.publishes : 0;
	struct verdict otherwise = stay_inside("not published");
	bool takes_loopback = policy->settings.publish_loopback && ip_is_loopback(&local->ip);

	if (!wildcard && !takes_loopback && ip_is_scoped(&local->ip))
		return stay_inside("a local address");
	for (size_t i = start; i < policy_publish_count(policy); i++) {
		const struct publish *rule = &policy->publishes[i];
		struct address host = rule->host;

		if (!publish_has_port(rule, local->port, udp))
			continue;
		host.port += local->port - rule->port;
		if (rule->both_families)
			host.ip = ip_any(v4);
		if (!dual_stack && ip_is_v4(&host.ip) != v4)
			continue;
		if (publish_is_relayed(policy, rule))
			return (struct verdict){ .kind = VERDICT_INSIDE,
						 .to = host,
						 .publish = rule,
						 .reason = "its published port is relayed" };
		if (!rule->forwards)
			return use_published(rule, &host, "--publish");
		/*
		 * A --forward may not reach this socket, and must not hide a --publish that does.
		 */
		if (!otherwise.publish)
			otherwise = use_published(rule, &host, "--publish");
	}
	return otherwise;
}
