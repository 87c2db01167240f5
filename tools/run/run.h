/* SPDX-License-Identifier: MIT */
/*
 * b4ns-run starts a worker in the host's namespaces, moves itself into new ones,
 * and becomes the command. Nothing stands between the command and its parent,
 * so the terminal, signals and the exit status need no forwarding.
 *
 * The launcher sends the keeper its B4NS_TRAP_ bits with the notify descriptor,
 * and then the worker a byte with the relay's sockets. The worker answers with a
 * struct b4ns_error, which is empty if it is serving.
 */
#pragma once

#include "b4ns.h"
#include "network.h"
#include "relay.h"

/* serve.c: returns the channel to a new worker, which is not a child of the caller. */
int serve_start(struct b4ns_policy *policy, char **command, struct b4ns_error *error);

/* resolver_daemons.c: from now on, the command cannot have the host look up a name. */
void resolver_daemons_deny(struct b4ns_context *context);

/* namespaces.c: new user and network namespaces, with the same uid and gid. */
int namespaces_enter(struct b4ns_error *error);
int namespaces_allow_low_ports(void);
