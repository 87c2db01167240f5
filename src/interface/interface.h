/* SPDX-License-Identifier: MIT */
/*
 * A worker's part in its container's interface: a tun device with copies of the host's addresses
 * and default routes. The worker follows the host, and the relay carries the packets.
 *
 * One process at a time can be attached to the device. So of the containers that share a network
 * namespace, one has the interface, and the others wait to take it over.
 */
#pragma once

#include <stdbool.h>

#include "b4ns.h"
#include "relay/relay.h"

struct interface;

/* Gives the worker's relay, which is started when it is first asked for. */
typedef int relay_getter(void *data, struct relay **relay);

/* The first published port that only an interface can serve, or 0. */
uint16_t interface_needed_for(const struct b4ns_policy *policy);
/* The failure for such a port, if there is no interface because of `cause`. Otherwise 0. */
int interface_check_unneeded(const struct b4ns_policy *policy, const char *cause,
			     struct b4ns_error *error);

/*
 * Sets up the namespace. Fails as device_open does, and only -EBUSY comes with a result. A keeper
 * may call this, and each of its workers then inherits the result.
 */
int interface_open(struct interface **result, int netns, const struct b4ns_policy *policy,
		   struct b4ns_error *error);

/*
 * In a worker: gives the device to the relay, or begins to wait for it. `closed` is as for
 * relay_set_device.
 */
int interface_serve(struct interface *interface, bool closed, relay_getter *get_relay, void *data,
		    struct b4ns_error *error);
/* Reads the host's network again soon. An earlier worker may have died while it followed that. */
void interface_refresh(struct interface *interface);

/* Of the link, in the container. A take-over can change it. */
unsigned interface_index(const struct interface *interface);
/* Whether its packets go to this worker's relay. interface may be NULL. */
bool interface_is_attached(const struct interface *interface);

/* Whenever this descriptor is readable, dispatch. */
int interface_fd(const struct interface *interface);
void interface_dispatch(struct interface *interface);

/* Once the container has ended, in a namespace that may live on. interface may be NULL. */
void interface_remove(const struct interface *interface);
/* The device stays, for the next worker. interface may be NULL. */
void interface_free(struct interface *interface);
