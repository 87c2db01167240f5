/* SPDX-License-Identifier: MIT */
/*
 * A worker's part in resolving names. It runs the relay or joins its pod's, follows changes of
 * resolv.conf, and gives up port 53 when the container binds it.
 */
#pragma once

#include <stdbool.h>

#include "b4ns.h"
#include "interface/interface.h"

struct dns;

/* Nothing is relayed until dns_enter or dns_open, one of which may be called once. */
int dns_new(struct dns **result, struct b4ns_context *context, relay_getter *get_relay, void *data);
/*
 * If the container has no network but b4ns's interface, b4ns-dns opens sockets in its namespace.
 * caller is a process there.
 */
void dns_enter(struct dns *dns, int netns_fd, pid_t caller, bool has_interface);
/*
 * The same, for a namespace that network_configure has set up. root (consumed) is the container's.
 * If dns_answer_inside has left an answer to DNS_JOIN on link, that saves starting b4ns-dns.
 */
int dns_open(struct dns *dns, int netns_fd, int root, int link);
/* For b4ns_context_set_network, with the struct dns as its data. */
b4ns_clash_fn dns_clash;
/* What dns_new gives to b4ns_context_set_service: whether the relay takes this address. */
b4ns_service_fn dns_takes;

/* Call it before relay_dispatch. dns may be NULL. */
void dns_follow_host(struct dns *dns);

/* These two make a struct watch, with the struct dns as its data. */
int dns_fd(const struct dns *dns);
bool dns_dispatch(void *data);

/*
 * Call it once the context is out of use and the relay is freed, even if dns_new failed. dns may be
 * NULL.
 */
void dns_free(struct dns *dns);
