/* SPDX-License-Identifier: MIT */
#include "entries.h"

#include <arpa/inet.h>
#include <search.h>
#include <stdio.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/endpoint.h"
#include "cli/out_of_memory.h"

/* The blocks that are never routed on the internet, and may hold container networks. */
static const struct {
	uint32_t first;
	unsigned bits;
} private_blocks[] = {
	{ 0x0a000000, 8 },  /* 10.0.0.0 */
	{ 0x64400000, 10 }, /* 100.64.0.0 */
	{ 0xac100000, 12 }, /* 172.16.0.0 */
	{ 0xc0a80000, 16 }, /* 192.168.0.0 */
	{ 0xc6120000, 15 }, /* 198.18.0.0 */
};

bool ip_suits_container(uint32_t ip)
{
	for (size_t i = 0; i < ARRAY_SIZE(private_blocks); i++)
		if (!((ip ^ private_blocks[i].first) >> (32 - private_blocks[i].bits)))
			return true;
	return false;
}

bool ip_suits_host(uint32_t ip)
{
	const struct b4ns_endpoint endpoint = place_to_endpoint(PLACE(ip, 0));

	return endpoint_routable(&endpoint);
}

struct place_text place_format(const char *prefix, place where)
{
	struct in_addr ip = { htonl(PLACE_IP(where)) };
	struct place_text out;

	snprintf(out.text, sizeof(out.text), "%s%s:%u", prefix, inet_ntoa(ip), (uint16_t)where);
	return out;
}

place place_parse(const char *prefix, const char *bytes, size_t size)
{
	struct place_text copy = { 0 };
	struct in_addr ip;

	if (size >= sizeof(copy.text))
		return 0;
	memcpy(copy.text, bytes, size);

	char *port = copy.text + strlen(prefix);
	const char *address = strsep(&port, ":");

	if (!port || inet_pton(AF_INET, address, &ip) != 1)
		return 0;

	place where = PLACE(ntohl(ip.s_addr), (uint16_t)strtoul(port, NULL, 10));

	copy = place_format(prefix, where);
	if (!(uint16_t)where || strlen(copy.text) != size || memcmp(copy.text, bytes, size) != 0)
		return 0;
	return where;
}

place place_from_endpoint(const struct b4ns_endpoint *endpoint)
{
	uint32_t ip;

	if (!endpoint_v4(endpoint))
		return 0;
	memcpy(&ip, endpoint->ip + IP_V4_OFFSET, sizeof(ip));
	return PLACE(ntohl(ip), endpoint->port);
}

struct b4ns_endpoint place_to_endpoint(place where)
{
	uint32_t ip = htonl(PLACE_IP(where));

	return endpoint_make(AF_INET, &ip, (uint16_t)where);
}

static int compare(const void *a, const void *b)
{
	place x = *(const place *)a, y = *(const place *)b;

	return (x > y) - (x < y);
}

void *entries_find(const struct entries *set, place key)
{
	void **node = tfind(&key, &set->tree, compare);

	return node ? *node : NULL;
}

void *entries_add(struct entries *set, place key, size_t size)
{
	struct mapping *entry = exit_if_null(calloc(1, size));

	entry->key = key;
	exit_if_null(tsearch(entry, &set->tree, compare));
	LIST_INSERT_HEAD(&set->list, entry, link);
	set->count++;
	return entry;
}

void entries_remove(struct entries *set, struct mapping *entry)
{
	tdelete(entry, &set->tree, compare);
	LIST_REMOVE(entry, link);
	set->count--;
	free(entry);
}
