/* SPDX-License-Identifier: MIT */
/*
 * b4ns_policy_would_connect and b4ns_policy_would_bind: verdicts for a caller that has no
 * context. The one fact that the pure policy may need is looked up here.
 */
#include <string.h>
#include <sys/param.h>

#include "base/cleanup.h"
#include "base/routing.h"
#include "policy/policy.h"

static bool read_address(struct address *address, const struct sockaddr *given, size_t length)
{
	struct raw_address raw = { .length = MIN(length, sizeof(raw.storage)) };

	memcpy(&raw.storage, given, raw.length);
	return address_from_raw(address, &raw, raw.any.sa_family);
}

/* 1 for a host socket, 0 for one that stays inside, and -EACCES for a denial. */
static int report(struct verdict verdict, const char **why)
{
	if (why)
		*why = verdict.reason;
	if (verdict.kind == VERDICT_REFUSE)
		return -EACCES;
	return verdict.kind != VERDICT_INSIDE;
}

int b4ns_policy_would_connect(const struct b4ns_policy *policy, const struct sockaddr *address,
			      size_t length, const char **why)
{
	struct connect_facts facts = { .protocol = IPPROTO_TCP };
	struct address to;

	if (!read_address(&to, address, length))
		return -EAFNOSUPPORT;
	/* The kernel takes a connect to the wildcard address for one to loopback. */
	if (ip_is_any(&to.ip))
		to.ip = ip_loopback(ip_is_v4(&to.ip));
	if (policy_names_host(policy)) {
		cleanup_close int routing = -1;
		int r = routing_is_local(&routing, &to.ip, &facts.is_host);

		if (r < 0)
			return r;
	}
	return report(policy_connect(policy, &facts, NULL, &to, address->sa_family), why);
}

int b4ns_policy_would_bind(const struct b4ns_policy *policy, const struct sockaddr *address,
			   size_t length, int v6only, const char **why)
{
	struct address local;

	if (!read_address(&local, address, length))
		return -EAFNOSUPPORT;
	return report(policy_bind(policy, &local, v6only, /* udp */ false, /* closed */ false),
		      why);
}
