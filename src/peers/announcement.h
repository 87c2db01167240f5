/* SPDX-License-Identifier: MIT */
/*
 * A container's announcement, TOKEN.json in the peers' directory, lists its published listeners:
 *
 *   [{"local": {"ip": "10.4.0.2", "port": 80}, "host": {"ip": "0.0.0.0", "port": 8080},
 *     "mac": "2:0:0:0:0:1"}]
 *
 * Its b4ns-probe writes the file whole and renames it into place. Other probes and b4ns-etcd
 * follow the directory with inotify.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "b4ns.h"

#define ANNOUNCEMENT_MAX 8192

/* One entry. It has no padding, so it can be compared with memcmp. */
struct announced {
	struct b4ns_endpoint local; /* the container's address: never a wildcard or loopback */
	struct b4ns_endpoint host;  /* a wildcard if the port is published on every address */
	uint8_t mac[6];		    /* of the interface that has the local address */
};

int announcement_write(int directory, uint64_t token, const struct announced *entries,
		       size_t count);

typedef int announcement_visitor(void *data, uint64_t token, const struct announced *entry);

/*
 * Calls visit for each entry of each token that is held, until it returns a negative errno. Skips
 * whatever is malformed, and removes the files of tokens that are no longer held.
 */
int announcements_read(int directory, announcement_visitor *visit, void *data);
