/* SPDX-License-Identifier: MIT */
/* Taking a container's TCP ports from its engine's forwarder: see engine/port_offer.h. */
#pragma once

#include "base/json.h"
#include "engine/port_offer.h"

struct ports {
	struct sockaddr_un address;
	int sock; /* or -1; once the ports are ours, it must stay open while the container runs */
	char *values; /* of `forward`, each with its NUL; NULL if none are ours to take */
	size_t length;
	bool answer_due;
	char note[600]; /* which ports stay with the forwarder, and why, or "" */
};

/* The path by which the container joins a network namespace, or "". It points into config. */
const char *ports_netns_path(const cJSON *config);

/* Whether b4ns-ports may make an offer between `create` and `start`, and not before. */
bool ports_come_later(const cJSON *config);

/*
 * Reads the offer for the namespace at this path, if there is one. Unless the container has made
 * the namespace itself, the ports may be another's, and are then left alone.
 */
void ports_read_offer(struct ports *ports, const char *netns, bool made_by_container);

/* pasta delivers through the network's firewall. rootlessport dials from inside. */
bool ports_are_pastas(const struct ports *ports);

/* Adds the ports to the policy. After a failure, that is of no use. */
int ports_apply(const struct ports *ports, struct b4ns_policy *policy, struct b4ns_error *error);

/* Returns 1 once the ports are free, or 0 if the forwarder has kept them. */
int ports_release(struct ports *ports, struct b4ns_error *error);

/* Either settles an offer, and does not wait for the forwarder. */
void ports_confirm(const struct ports *ports);
void ports_refuse(struct ports *ports, const char *reason);

/* Waits until the forwarder runs again. After a failure, the container must not start. */
int ports_await_forwarder(struct ports *ports, struct b4ns_error *error);

/* Also removes the socket of a b4ns-ports that was killed. */
void ports_close(struct ports *ports);
