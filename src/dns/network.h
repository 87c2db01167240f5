/* SPDX-License-Identifier: MIT */
/* A network namespace with loopback alone, dressed so that names resolve as they do outside. */
#pragma once

#include "b4ns.h"
#include "resolvers.h"

/* The kinds of address that the host could reach the outside from. */
struct families {
	bool ipv4, ipv6;
};

/* This one is for the host's namespace, and all the others for the container's. */
int network_families(struct families *families, struct b4ns_error *error);

/* 1 if loopback is up and no other link is, or else 0. */
int network_is_loopback_alone(void);

/* AI_ADDRCONFIG drops a family that has no address but loopback's. */
int network_add_placeholders(struct families families);

/* For a namespace of our own making: loopback, the placeholders and a default route. */
int network_configure(struct families families, struct b4ns_error *error);

/* Opens up to RELAY_SOCKETS_MAX sockets for the relay, and returns how many. Logs what fails. */
size_t network_listen(const struct resolvers *resolvers, int *sockets);
/* The same, at the addresses of /etc/resolv.conf. */
size_t network_listen_as_host(int *sockets);
