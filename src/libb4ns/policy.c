/* SPDX-License-Identifier: MIT */
#include "policy.h"

#include <string.h>

#include "cleanup.h"

int b4ns_policy_new(struct b4ns_policy **policy)
{
	*policy = calloc(1, sizeof(**policy));
	return *policy ? 0 : -ENOMEM;
}

void b4ns_policy_free(struct b4ns_policy *policy)
{
	if (!policy)
		return;
	for (size_t i = 0; i < policy->publish_count; i++)
		close_fd(&policy->publishes[i].reservation);
	free(policy->publishes);
	free(policy->ignored);
	free(policy);
}

static size_t published_count(const struct b4ns_policy *policy)
{
	return policy->ignore_bind ? 0 : policy->publish_count;
}

unsigned b4ns_policy_traps(const struct b4ns_policy *policy)
{
	/* Only a published port makes a socket's real name differ from the program's idea of it. */
	return B4NS_TRAP_CORE | (published_count(policy) ? B4NS_TRAP_NAMES : 0);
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

/* Another node's entry leads only where the container could have dialled itself. */
static bool shortcut_is_sound(const struct b4ns_policy *policy, const struct own_network *own,
			      const struct address *dialled)
{
	const struct in6_addr *ip = &own->shortcut.to.ip;

	if (own->shortcut.kind == B4NS_SHORTCUT_NONE || ip_is_v4(ip) != ip_is_v4(&dialled->ip))
		return false;
	if (own->shortcut.kind == B4NS_SHORTCUT_LOCAL)
		return !ip_is_scoped(ip) || ip_is_loopback(ip);
	return !ip_is_scoped(ip) && !is_ignored(policy, ip);
}

static struct verdict to_own_listener(const struct publish *listener, bool v4, int domain)
{
	const struct address to = policy_listener_address(listener, v4);

	if (domain == AF_INET && !ip_is_v4(&to.ip))
		return inside("published for IPv6 alone");
	return (struct verdict){ VERDICT_HOST, to, listener, "its own published port" };
}

struct verdict policy_connect(const struct b4ns_policy *policy, const struct own_network *own,
			      const struct publish *listener, const struct address *to, int domain)
{
	bool follow = policy->ignore_auto || policy->ignored_count == 0;

	if (listener)
		return to_own_listener(listener, ip_is_v4(&to->ip), domain);
	if (ip_is_scoped(&to->ip) || policy_is_local(own, &to->ip))
		return inside("a local address");
	if (shortcut_is_sound(policy, own, to))
		return (struct verdict){ VERDICT_HOST, own->shortcut.to, NULL,
					 "a neighbour's published port",
					 ip_is_loopback(&own->shortcut.to.ip) };
	for (size_t i = 0; follow && i < own->count; i++)
		if (subnet_contains(&own->addresses[i].subnet, &to->ip))
			return inside("--ignore auto");
	if (is_ignored(policy, &to->ip))
		return inside("--ignore");
	return (struct verdict){ .kind = VERDICT_HOST, .to = *to, .reason = "an outside address" };
}

struct verdict policy_bind(const struct b4ns_policy *policy, const struct address *local,
			   bool v6only)
{
	bool v4 = ip_is_v4(&local->ip), any = ip_is_any(&local->ip);
	bool dual_stack = any && !v4 && !v6only;

	if (!any && ip_is_scoped(&local->ip))
		return inside("a local address");
	for (size_t i = 0; i < published_count(policy); i++) {
		const struct publish *rule = &policy->publishes[i];
		struct address to = rule->host;

		if (rule->both_families)
			to.ip = ip_any(v4);
		if (rule->port == local->port && (dual_stack || ip_is_v4(&to.ip) == v4))
			return (struct verdict){ VERDICT_HOST, to, rule, "--publish" };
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
	return verdict.kind == VERDICT_HOST;
}

int b4ns_policy_would_connect(const struct b4ns_policy *policy, const struct sockaddr *address,
			      size_t length, const char **why)
{
	struct address to;

	if (!read_address(&to, address, length))
		return -EAFNOSUPPORT;
	return tell(
		policy_connect(policy, &(struct own_network){ 0 }, NULL, &to, address->sa_family),
		why);
}

int b4ns_policy_would_bind(const struct b4ns_policy *policy, const struct sockaddr *address,
			   size_t length, int v6only, const char **why)
{
	struct address local;

	return read_address(&local, address, length)
		       ? tell(policy_bind(policy, &local, v6only), why)
		       : -EAFNOSUPPORT;
}

bool policy_publishes(const struct b4ns_policy *policy, uint16_t port)
{
	for (size_t i = 0; i < published_count(policy); i++)
		if (policy->publishes[i].port == port)
			return true;
	return false;
}

const struct publish *policy_find_host(const struct b4ns_policy *policy, const struct address *host)
{
	for (size_t i = 0; i < published_count(policy); i++) {
		const struct publish *rule = &policy->publishes[i];
		const struct in6_addr any = ip_any(ip_is_v4(&host->ip));

		if (rule->host.port == host->port &&
		    (rule->both_families || ip_equal(&rule->host.ip, &any) ||
		     ip_equal(&rule->host.ip, &host->ip)))
			return rule;
	}
	return NULL;
}
