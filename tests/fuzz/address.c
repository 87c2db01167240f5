/* SPDX-License-Identifier: MIT */
/* An address as text, and as the bytes that a container passes to connect. */
#include <sys/param.h>

#include "fuzz.h"
#include "policy/values.h"

static void check_round_trips(const struct address *address)
{
	struct address_text text = address_format(address);
	const int domain = ip_is_v4(&address->ip) ? AF_INET : AF_INET6;
	const struct raw_address raw = address_to_raw(address, domain);
	struct address again;

	assert(address_from_raw(&again, &raw, domain) && address_equal(address, &again));
	assert(!address->port ||
	       (!value_address(text.text, &again) && address_equal(address, &again)));
}

/* Said anew from the bytes, so that a slip in address.c cannot hide itself. */
static bool reaches_the_host_itself(const uint8_t ip[16])
{
	static const uint8_t zeros[15], mapped[12] = { [10] = 0xff, 0xff };

	if (!memcmp(ip, mapped, sizeof(mapped)))
		return ip[12] == 127 || !memcmp(ip + 12, zeros, 4);
	return !memcmp(ip, zeros, sizeof(zeros)) && ip[15] <= 1;
}

void fuzz(char *input, size_t size)
{
	struct raw_address raw = { .length = MIN(size, sizeof(raw.storage)) };
	cleanup_free char *copy = strdup(input);
	struct b4ns_policy *policy;
	struct address address;
	struct subnet subnet;

	memcpy(&raw.storage, input, raw.length);
	assert(b4ns_policy_new(&policy) == 0);

	int verdict = b4ns_policy_would_connect(policy, (struct sockaddr *)input, size, NULL);

	b4ns_policy_free(policy);
	if (address_from_raw(&address, &raw, raw.any.sa_family)) {
		check_round_trips(&address);
		assert(verdict == 0 || !reaches_the_host_itself(address.ip.s6_addr));
	} else {
		assert(verdict == -EAFNOSUPPORT);
	}
	if (!value_address(input, &address))
		check_round_trips(&address);
	if (!value_subnet(copy, &subnet))
		assert(subnet.bits <= 128 && subnet_contains(&subnet, &subnet.ip));
}
