/* SPDX-License-Identifier: MIT */
#include "policy.h"

#include <string.h>

#include "cleanup.h"
#include "error.h"
#include "routing.h"

int b4ns_policy_new(struct b4ns_policy **policy)
{
	*policy = calloc(1, sizeof(**policy));
	return *policy ? 0 : -ENOMEM;
}

void policy_truncate(struct b4ns_policy *policy, const struct b4ns_policy *counts)
{
	while (policy->publish_count > counts->publish_count) {
		close_fd(&policy->publishes[--policy->publish_count].reservation);
		free(policy->publishes[policy->publish_count].path);
	}
	while (policy->target_count > counts->target_count)
		free(policy->targets[--policy->target_count].path);
	policy->ignored_count = counts->ignored_count;
	egress_truncate(&policy->egress, counts->egress.count);
}

void b4ns_policy_free(struct b4ns_policy *policy)
{
	if (!policy)
		return;
	policy_truncate(policy, &(struct b4ns_policy){ 0 });
	egress_free(&policy->egress);
	free(policy->publishes);
	free(policy->ignored);
	free(policy->targets);
	free(policy);
}

/* Of the published ports and then the targets; NULL for one that is no path. */
static const char *path_at(const struct b4ns_policy *policy, size_t index, bool *linked)
{
	size_t ports = policy->publish_count;

	*linked = index < ports ? policy->publishes[index].linked
				: policy->targets[index - ports].linked;
	return index < ports ? policy->publishes[index].path : policy->targets[index - ports].path;
}

/* Whether the policy was led to the path by a symbolic link. */
static bool was_led_to(const struct b4ns_policy *policy, const char *path)
{
	for (size_t i = 0; i < policy->publish_count + policy->target_count; i++) {
		bool linked;
		const char *other = path_at(policy, i, &linked);

		if (linked && !strcmp(path, other))
			return true;
	}
	return false;
}

bool policy_is_misled(const struct b4ns_policy *policy, const struct b4ns_policy *trusted,
		      const char *path)
{
	return policy != trusted && was_led_to(policy, path) && !was_led_to(trusted, path);
}

int policy_check_links(const struct b4ns_policy *policy, const struct b4ns_policy *trusted,
		       struct b4ns_error *error)
{
	for (size_t i = 0; i < policy->publish_count + policy->target_count; i++) {
		bool linked;
		const char *path = path_at(policy, i, &linked);

		if (linked && !was_led_to(trusted, path))
			return error_set(error, -EINVAL,
					 "a symbolic link now leads to unix:%s, and a container "
					 "may have made it: if that is the socket meant, "
					 "give that path",
					 path);
	}
	return 0;
}

size_t policy_published(const struct b4ns_policy *policy)
{
	return policy->settings.ignore_bind ? 0 : policy->publish_count;
}

int b4ns_policy_port(const struct b4ns_policy *policy, size_t index, struct b4ns_port *port)
{
	if (index >= policy_published(policy))
		return 0;

	const struct publish *rule = &policy->publishes[index];
	*port = (struct b4ns_port){ rule->udp ? IPPROTO_UDP : IPPROTO_TCP, rule->port,
				    address_to_endpoint(&rule->host), rule->path };
	return 1;
}

unsigned policy_route_traps(const struct b4ns_policy *policy)
{
	unsigned traps = 0;

	for (size_t i = 0; i < policy->target_count; i++)
		traps |= B4NS_TRAP_NAMES | (policy->targets[i].path ? B4NS_TRAP_UNIX : 0);
	return traps;
}

unsigned b4ns_policy_traps(const struct b4ns_policy *policy)
{
	unsigned traps = B4NS_TRAP_CORE | policy_route_traps(policy) |
			 (policy->settings.udp ? B4NS_TRAP_UDP : 0);

	/*
	 * Only these and routes make a socket's real names differ from the program's idea
	 * of them.
	 */
	if (policy_published(policy) || policy->settings.udp)
		traps |= B4NS_TRAP_NAMES;
	for (size_t i = 0; i < policy_published(policy); i++)
		traps |= policy->publishes[i].path ? B4NS_TRAP_UNIX : 0;
	return traps;
}

void b4ns_policy_end_defaults(struct b4ns_policy *policy)
{
	policy->defaults.publishes = policy->publish_count;
	policy->defaults.targets = policy->target_count;
	policy->defaults.rules = policy->egress.count;
}

int b4ns_policy_rule(const struct b4ns_policy *policy, size_t index, struct b4ns_rule *rule)
{
	if (index >= policy->egress.count)
		return 0;

	const struct egress_rule *ours = &policy->egress.rules[index];
	bool host = ours->subnet.bits == EGRESS_HOST;

	*rule = (struct b4ns_rule){ .bits = host ? 0 : ours->subnet.bits,
				    .host = host,
				    .allow = ours->allow,
				    .is_default = index < policy->defaults.rules,
				    .first_port = ours->first_port,
				    .last_port = ours->last_port };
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
	unsigned first = 0, count = 0, turn = own->turn;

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

bool policy_publishes(const struct b4ns_policy *policy, uint16_t port, bool udp)
{
	for (size_t i = 0; i < policy_published(policy); i++)
		if (policy->publishes[i].port == port && policy->publishes[i].udp == udp)
			return true;
	return false;
}

const struct publish *policy_find_host(const struct b4ns_policy *policy, const struct address *host)
{
	for (size_t i = 0; i < policy_published(policy); i++) {
		const struct publish *rule = &policy->publishes[i];
		const struct in6_addr any = ip_any(ip_is_v4(&host->ip));

		if (!rule->udp && !rule->path && rule->host.port == host->port &&
		    (rule->both_families || ip_equal(&rule->host.ip, &any) ||
		     ip_equal(&rule->host.ip, &host->ip)))
			return rule;
	}
	return NULL;
}
