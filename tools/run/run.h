/* SPDX-License-Identifier: MIT */
/*
 * b4ns-run starts a worker in the host's namespaces, moves itself into new ones,
 * and becomes the command. Nothing stands between the command and its parent,
 * so the terminal, signals and the exit status need no forwarding.
 *
 * The launcher sends the keeper its B4NS_TRAP_ bits with the notify descriptor,
 * and then the worker a byte with the relay's sockets. The worker answers with a
 * struct start_result.
 */
#pragma once

#include "b4ns.h"
#include "dns/network.h"
#include "dns/relay.h"

struct start_result {
	int code; /* 0 if the worker is serving, or a negative errno */
	struct b4ns_error error;
};

/* limits.c: a write past RLIMIT_FSIZE fails instead of killing us. The command is unaffected. */
void limits_survive_file_size(void);
/* In a worker that is set up: whether it has descriptors left to serve calls with. */
int limits_check_descriptors(struct b4ns_error *error);
/* In the launcher, once it has a worker: whether a trapped call succeeds. */
int limits_try_call(struct b4ns_error *error);
/* Which limit to raise after this errno, to append to its message, or "". */
const char *limits_advice(int code);

/* serve.c: returns the channel to a new worker, which is not a child of the caller. */
int serve_start(struct b4ns_policy *policy, char **command, struct b4ns_error *error);

/* resolver_daemons.c: from now on, the command cannot have the host look up a name. */
void resolver_daemons_deny(struct b4ns_context *context);
