/* SPDX-License-Identifier: MIT */
/* Formats, parses and checks etcd's keys and values. */
#include "keys.h"

#include <stdio.h>
#include <string.h>

#include "base/cleanup.h"

/* The blocks that are never routed on the internet, and may hold container networks. */
static const struct {
	uint8_t first[4];
	unsigned bits;
} private_blocks[] = {
	{ { 10, 0, 0, 0 }, 8 },	    /* RFC 1918 */
	{ { 172, 16, 0, 0 }, 12 },  /* RFC 1918 */
	{ { 192, 168, 0, 0 }, 16 }, /* RFC 1918 */
	{ { 100, 64, 0, 0 }, 10 },  /* RFC 6598: carrier-grade NAT */
	{ { 198, 18, 0, 0 }, 15 },  /* RFC 2544: benchmarks */
};

bool key_is_allowed(const struct address *container)
{
	if (!container->port)
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(private_blocks); i++) {
		const struct subnet block = {
			.ip = ip_from_bytes(AF_INET, private_blocks[i].first),
			.bits = IPV4_PREFIX_BITS + private_blocks[i].bits,
		};

		if (subnet_contains(&block, &container->ip))
			return true;
	}
	return false;
}

bool host_ip_is_allowed(const struct in6_addr *ip)
{
	return ip_is_v4(ip) && ip_is_routable(ip);
}

struct key_text key_format(const struct address *container)
{
	struct key_text key;

	snprintf(key.text, sizeof(key.text), KEY_PREFIX "%s", address_format(container).text);
	return key;
}

struct address value_parse(const char *bytes, size_t size)
{
	size_t ip_length = strcspn(bytes, ":");
	char ip[INET_ADDRSTRLEN] = "";
	struct address address;

	if (ip_length >= sizeof(ip) || bytes[ip_length] != ':')
		return NO_ADDRESS;
	memcpy(ip, bytes, ip_length);
	if (!ip_parse(&address.ip, ip))
		return NO_ADDRESS;
	address.port = (uint16_t)strtoul(bytes + ip_length + 1, NULL, 10);

	const struct address_text canonical = address_format(&address);

	if (!address.port || strlen(canonical.text) != size || strcmp(canonical.text, bytes) != 0)
		return NO_ADDRESS;
	return address;
}

struct address key_parse(const char *bytes, size_t size)
{
	const size_t prefix_length = strlen(KEY_PREFIX);

	if (strncmp(bytes, KEY_PREFIX, prefix_length) != 0)
		return NO_ADDRESS;
	return value_parse(bytes + prefix_length, size - prefix_length);
}
