/* SPDX-License-Identifier: MIT */
/*
 * What etcd holds, in bypass4netns's format: KEY_PREFIX + CONTAINER_IPV4:PORT = HOST_IPV4:PORT.
 * Throughout this program, an address with port 0 stands for none.
 */
#pragma once

#include <stddef.h>

#include "base/address.h"

#define KEY_PREFIX "bypass4netns/multinode/"
#define KEY_RANGE_END "bypass4netns/multinode0" /* the first key after all that have the prefix */

#define NO_ADDRESS ((struct address){ .port = 0 })

struct key_text {
	char text[sizeof(KEY_PREFIX) + sizeof(struct address_text)];
};

/* A value is written by address_format. */
struct key_text key_format(const struct address *container);

/*
 * Each takes bytes that a NUL follows, and returns NO_ADDRESS unless they are exactly what we would
 * write. So no two keys name one address.
 */
struct address key_parse(const char *bytes, size_t size);
struct address value_parse(const char *bytes, size_t size);

/* Only a private IPv4 address, so that whoever can write to etcd cannot redirect the internet. */
bool key_is_allowed(const struct address *container);
/* Only an IPv4 address that means the same machine on every node. */
bool host_ip_is_allowed(const struct in6_addr *ip);
