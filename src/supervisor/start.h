/* SPDX-License-Identifier: MIT */
/*
 * What the supervisor gives a keeper: arguments at the fork, and then requests on its channel
 * (worker/channel.h). A REQUEST_ATTACH is the hand-over of an exec, or the first one of a reserved
 * container. Nothing is answered. A keeper shuts the channel down before it exits, so that later
 * sends fail with EPIPE.
 */
#pragma once

#include "base/server_protocol.h"
#include "serve/peering.h"
#include "worker/reservation.h"

/* A keeper is started for a hand-over, or ahead of one for a reservation. */
struct keeper_args {
	const char *id;
	const char *flags;		       /* the container's own, as text */
	const struct reservation *reservation; /* or NULL */
	const char *supervisor;		       /* the path of its socket */
	bool under_engine;
	/*
	 * The notify descriptor, and the rest of the hand-over. Until a reserved container's
	 * hand-over comes, fd is the connection from b4ns-oci.
	 */
	int fd;
	struct server_request handover;
};

/*
 * Runs in a new child of the supervisor, and returns as serve_container does. The policy and
 * args->fd are consumed.
 */
int start_keeper(struct b4ns_policy *policy, const struct shortcut_scope *scope,
		 const struct keeper_args *args, int channel, int supervisors_end);
