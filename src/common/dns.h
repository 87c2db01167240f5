/* SPDX-License-Identifier: MIT */
/* A worker's part in resolving names: it runs the relay, and yields port 53 on demand. */
#pragma once

#include <stdbool.h>

#include "b4ns.h"
#include "relay.h"

struct dns;

/* For a runtime's container. If it has no network, b4ns-dns opens sockets at its first call. */
int dns_for_container(struct dns **result, struct b4ns_context *context);

/*
 * For b4ns-run, whose launcher has opened the sockets (consumed) at the host's resolvers'
 * addresses. A worker that replaces another has none, and b4ns-dns opens them again.
 */
int dns_for_launcher(struct dns **result, struct b4ns_context *context, const int *sockets,
		     size_t count);

/* These two make a struct watch, with the struct dns as its data. */
int dns_fd(const struct dns *dns);
bool dns_attend(void *data);

/* After the last call of the context, and after a failure above. dns may be NULL. */
void dns_free(struct dns *dns);
