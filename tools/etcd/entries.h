/* SPDX-License-Identifier: MIT */
/* What etcd holds, PREFIX + CONTAINER_IPV4:PORT = HOST_IPV4:PORT, and sets of such entries. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

#include "b4ns.h"

/* bypass4netns's. PREFIX_END is the first key after all that have the prefix. */
#define PREFIX "bypass4netns/multinode/"
#define PREFIX_END "bypass4netns/multinode0"

/* An IPv4 address above a 16-bit port. 0 stands for none. */
typedef uint64_t place;

#define PLACE(ip, port) ((place)(ip) << 16 | (port))
#define PLACE_IP(where) ((uint32_t)((where) >> 16))

struct place_text {
	char text[sizeof(PREFIX "255.255.255.255:65535")];
};

struct place_text place_format(const char *prefix, place where);
/* Takes only what place_format writes, so that no two keys name one place. */
place place_parse(const char *prefix, const char *bytes, size_t size);
/* 0 for an IPv6 address, the wildcard too: it does not hold the IPv4 port. */
place place_from_endpoint(const struct b4ns_endpoint *endpoint);
struct b4ns_endpoint place_to_endpoint(place where);

/* A key is a private address: whoever writes to etcd cannot redirect the internet. */
bool ip_suits_container(uint32_t ip);
/* A value is an address that means the same machine on every node. */
bool ip_suits_host(uint32_t ip);

/* The first member of what a set holds. */
struct mapping {
	place key, host;
	LIST_ENTRY(mapping) link;
};

struct entries {
	void *tree;
	LIST_HEAD(, mapping) list;
	size_t count;
};

/* The body may remove the item. */
#define entries_for_each(item, set)                                                                \
	for (struct mapping *next_ = LIST_FIRST(&(set)->list);                                     \
	     ((item) = (void *)next_) && (next_ = LIST_NEXT(next_, link), true);)

void *entries_find(const struct entries *set, place key);
/* Adds a zeroed item of that size, under a key that the set lacks. */
void *entries_add(struct entries *set, place key, size_t size);
void entries_remove(struct entries *set, struct mapping *entry);
