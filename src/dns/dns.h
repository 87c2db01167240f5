/* SPDX-License-Identifier: MIT */
/* A worker's part in resolving names: it runs the relay, and yields port 53 on demand. */
#pragma once

#include <stdbool.h>

#include "b4ns.h"
#include "relay.h"

struct dns;

/* For a runtime's container. Nothing is relayed until dns_enter, which may be called once. */
int dns_new(struct dns **result, struct b4ns_context *context);
/* If the container has no network, b4ns-dns opens sockets in its namespace. */
void dns_enter(struct dns *dns, int netns_fd, pid_t caller);
/* Its data is the struct dns. */
b4ns_clash_fn dns_clash;

/*
 * For b4ns-run, whose launcher has opened the sockets (consumed) at the host's resolvers'
 * addresses. A worker that replaces another has none, and b4ns-dns opens them again.
 */
int dns_for_launcher(struct dns **result, struct b4ns_context *context, const int *sockets,
		     size_t count);

/* These two make a struct watch, with the struct dns as its data. */
int dns_fd(const struct dns *dns);
bool dns_dispatch(void *data);

/* After the last call of the context, and after a failure above. dns may be NULL. */
void dns_free(struct dns *dns);
