/* SPDX-License-Identifier: MIT */
/* The ports that Podman has given a forwarder, and whether a server can stand in for it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/address.h"

struct mapping {
	bool has_host_ip; /* or else it is on every address of both families */
	struct in6_addr host_ip;
	unsigned host_port, port, count;
	bool any_family; /* a client of either family reaches a server of either */
};

struct mappings {
	const char *netns; /* the container's, or NULL */
	struct mapping *tcp;
	size_t count;
	bool has_tcp; /* also if none could be parsed */
	bool has_udp;
	char obstacle[160]; /* why all must stay with the forwarder, or "" */
};

/* Records an obstacle, unless there is one already. */
void mappings_object(struct mappings *mappings, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/* Adds a TCP mapping. False if its ports are out of range, or memory runs out. */
bool mappings_add(struct mappings *mappings, const struct mapping *mapping);

/* The TCP mappings as values of `forward`, each with its NUL. To be freed; NULL without memory. */
char *mappings_format(const struct mappings *mappings, size_t *length);

/*
 * Waits a moment for host ports that are in use. When Podman restarts a container, it starts the
 * new forwarder before any call of the runtime, and the old server may still be exiting.
 */
void mappings_await_free(const struct mappings *mappings);

void mappings_clear(struct mappings *mappings);
