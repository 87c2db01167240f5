/* SPDX-License-Identifier: MIT */
/*
 * TOKEN.json in the neighbours' directory: where a container's published
 * listeners are reached inside, and on the host. b4ns-probe writes it whole and
 * renames it into place, and other probes and b4ns-etcd follow with inotify.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "b4ns.h"

#define ANNOUNCEMENT_MAX 8192

struct announced {
	struct b4ns_endpoint local; /* the container's: never a wildcard or loopback */
	struct b4ns_endpoint host;  /* a wildcard if the port is published on every address */
	uint8_t mac[6];		    /* of the interface that has the address */
};

int announcement_write(int directory, uint64_t token, const struct announced *entries,
		       size_t count);

/*
 * Calls visit for each entry of each living neighbour, until it returns a
 * negative errno. Removes the files of dead ones, and skips malformed ones.
 */
typedef int announcement_visitor(void *data, uint64_t token, const struct announced *entry);
int announcements_read(int directory, announcement_visitor *visit, void *data);
