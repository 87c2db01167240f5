/* SPDX-License-Identifier: MIT */
/* What the two directions of datagrams.h have in common. */
#pragma once

#include "datagrams.h"

#define PACKETS_PER_EVENT 64
#define ANY_PORT 0 /* in the key of a flow that only records a client of a published port */

/* The interface's primary address in the family of `like`. */
const struct in6_addr *datagrams_primary(const struct datagrams *relay,
					 const struct in6_addr *like);
/* Whether the interface has this address of the host's. */
bool datagrams_mirrors(const struct datagrams *relay, const struct in6_addr *ip);
bool datagrams_has_socket_inside(const struct datagrams *relay, const struct address *from,
				 const struct address *to);
struct verdict datagrams_ask_policy(struct datagrams *relay, const struct flow_key *key);

struct flow *datagrams_add_flow(struct datagrams *relay, const struct flow *model);
/* First ends any flow that has the model's key. */
struct flow *datagrams_replace_flow(struct datagrams *relay, const struct flow *model);
/* Consumes model->sock. */
int datagrams_add_port(struct datagrams *relay, const struct port *model, struct port **result);

/* Writes the packet to the container's device. */
void datagrams_deliver(const struct datagrams *relay, const struct packet *packet);
