/* SPDX-License-Identifier: MIT */
/*
 * What the supervisor gives a keeper: arguments at the fork, and then messages on its channel, a
 * non-blocking SOCK_SEQPACKET pair.
 *
 * A message with a notify descriptor is a hand-over: that of an exec, or the first one of a
 * reserved container. A message without a descriptor asks for a reload. Nothing is answered. A
 * keeper shuts the channel down before it exits, so that later sends fail with EPIPE.
 */
#pragma once

#include "peering.h"
#include "worker/reservation.h"

struct keeper_message {
	pid_t pid;
	unsigned traps; /* 0 under a foreign profile */
};

/* A keeper is started for a hand-over, or ahead of one for a reservation. */
struct keeper_args {
	const char *id;
	const char *flags;		       /* the container's own, as text */
	const struct reservation *reservation; /* or NULL */
	bool under_engine;
	/*
	 * The notify descriptor, and the rest of the hand-over. Until a reserved container's
	 * hand-over comes, fd is the connection from b4ns-oci.
	 */
	int fd;
	struct keeper_message handover;
};

/*
 * Runs in a new child of the supervisor, which becomes the keeper. It returns in each worker that
 * has finished, and in the keeper only if no worker could be started. Logs a failure. The policy
 * and args->fd are consumed.
 */
int serve_container(struct b4ns_policy *policy, const struct shortcut_scope *scope,
		    struct keeper_args *args, int channel);
