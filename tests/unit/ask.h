/* SPDX-License-Identifier: MIT */
/* One policy for a group of tests, seen through the public API alone. */
#pragma once

#include <arpa/inet.h>

#include "unit.h"

enum {
	INSIDE = 0,
	SWITCHED = 1,
	DENIED = -EACCES
};

static struct b4ns_policy *policy;
static struct b4ns_error error;

static inline void start_afresh(void)
{
	b4ns_policy_free(policy);
	assert_int_equal(b4ns_policy_new(&policy), 0);
}

static inline int try_set(const char *name, const char *value)
{
	error.message[0] = '\0';
	return b4ns_policy_set(policy, name, value, &error);
}

static inline void set(const char *name, const char *value)
{
	expect(try_set(name, value) == 0, "--%s %.200s: %s", name, value ?: "", error.message);
}

static inline void expect_refusal(const char *name, const char *value, const char *reason)
{
	int r = try_set(name, value);

	expect(r == -EINVAL && strstr(error.message, reason), "--%s %.200s gives %d '%s', not '%s'",
	       name, value ?: "", r, error.message, reason);
}

static inline int ask(const char *ip, uint16_t port)
{
	struct sockaddr_in in = { AF_INET, htons(port) };
	struct sockaddr_in6 in6 = { AF_INET6, htons(port) };

	if (inet_pton(AF_INET, ip, &in.sin_addr) == 1)
		return b4ns_policy_would_connect(policy, (void *)&in, sizeof(in), NULL);
	assert_int_equal(inet_pton(AF_INET6, ip, &in6.sin6_addr), 1);
	return b4ns_policy_would_connect(policy, (void *)&in6, sizeof(in6), NULL);
}

/* Its traps, its ports, and its answers for the addresses that the tests use, as one number. */
static inline uint64_t behaviour(void)
{
	static const char *const ips[] = { "127.0.0.1", "192.0.2.1", "198.51.100.1", "203.0.113.1",
					   "2001:db8::1" };
	uint64_t sum = b4ns_policy_traps(policy);
	struct b4ns_port port;

	for (size_t i = 0; b4ns_policy_port(policy, i, &port); i++)
		sum = (sum * 131 + port.port) * 131 + port.host.port + port.protocol;
	foreach (ip, ips)
		sum = (sum * 131 + ask(*ip, 80)) * 131 + ask(*ip, 443);
	return sum;
}
