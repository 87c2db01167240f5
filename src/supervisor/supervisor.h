/* SPDX-License-Identifier: MIT */
/*
 * The supervisor is a single thread that never blocks on a client.
 *
 *   supervisor.c  polls the listening socket, signals and the pending connections
 *   pending.c     reads from a runtime's connection until its hand-over is complete
 *   containers.c  passes the notify descriptor to the container's keeper, or forks a keeper
 *   start.c       runs in that keeper, and leads to serve/serve.h
 *   adoption.c    lets the next supervisor find that keeper
 *
 * The supervisor keeps no copy of a notify descriptor, so containers outlive it.
 */
#pragma once

#include "b4ns.h"
#include "cli/listen_socket.h"
#include "etcd_helper.h"
#include "pending.h"
#include "serve/peering.h"

struct supervisor {
	struct b4ns_policy *policy; /* the defaults for every container */
	bool lacks_ports;	    /* of the policy, as an adopted container has them */
	struct shortcut_scope scope;
	struct etcd_helper etcd;
	struct listen_socket listener;
	int64_t accept_after; /* accept is paused until then, after it has failed */
	int signals;	      /* a signalfd */
	int exit_fd;
	int idle_fd;
	struct pending_connection pending[PENDING_CONNECTIONS_MAX]; /* oldest first */
	size_t pending_count;
	struct container *containers; /* newest first */
};

/* Reserves a policy's ports. One that an adopted container may have costs only a warning. */
int supervisor_reserve_ports(struct supervisor *supervisor, struct b4ns_policy *policy,
			     struct b4ns_error *error);

/* Returns 0 when asked to stop. Logs a failure. */
int supervisor_run(struct supervisor *supervisor);

/*
 * Releases everything except the policy and the pipe that keeps b4ns-etcd running. A new keeper
 * calls this on its copy.
 */
void supervisor_release(struct supervisor *supervisor);
