/* SPDX-License-Identifier: MIT */
/*
 * Relays UDP and ICMP echo between the container's tun device and sockets of the host.
 *
 * A packet from the container begins a flow if the policy allows it, and then its peer may answer.
 * Only a published port takes packets from anyone else, and the container may answer those whatever
 * the rules say. Such a client is the one way to an address on the host's loopback.
 */
#pragma once

#include "batch.h"
#include "filter.h"
#include "flows.h"
#include "packet.h"
#include "policy/policy.h"
#include "relay/addresses.h"
#include "relay/tick.h"

struct datagrams {
	int events; /* the relay's epoll set, to which each socket is added with its struct port */
	int tun, diag;
	int routes;	     /* a netlink socket of the host's */
	bool is_replacement; /* the container is running, so a lost port stops nothing else */
	bool closed;	     /* an engine has closed the network */
	const struct filter *filter;
	struct connect_facts facts; /* of the last verdict, which points into them */
	bool warned_of_ping;
	struct tick tick; /* runs while there are flows */
	struct interface_addresses addresses;
	struct flows flows;
	struct batch batch;
	struct reassembly reassembly;
	uint8_t buffer[PACKET_HEADROOM + PACKET_SIZE_MAX];
};

/* Binds the published UDP ports, unless the library switches UDP itself. */
int datagrams_publish(struct datagrams *relay, const struct b4ns_policy *policy,
		      struct b4ns_error *error);
/* After a change of the rules or the addresses: ends each flow that could not begin now. */
void datagrams_review(struct datagrams *relay);

/* Call these when the device, a port's socket or the tick is ready. Each does bounded work. */
void datagrams_on_device(struct datagrams *relay);
void datagrams_on_port(struct datagrams *relay, struct port *port, uint32_t events);
void datagrams_on_tick(struct datagrams *relay);
