/* SPDX-License-Identifier: MIT */
/* Getting a container served: by a server of its own, or else by the host's supervisor. */
#pragma once

#include "cli/listen_socket.h"
#include "ports.h"
#include "worker/reservation.h"

/* Before the hand-over, closing this ends the server, or cancels the reservation. */
struct service {
	bool by_supervisor;
	struct listen_socket listener; /* for the profile; it has a socket only with a server */
	struct b4ns_server *server;    /* or NULL */
	int log;		       /* the server's, or -1 */
	int connection;		       /* to the supervisor, or -1 */

	/* The caller sets these two, before service_reserve. */
	const char *netns;   /* the path by which the container joins its network, or "" */
	bool ports_at_start; /* see ports_come_later; cleared if none could be taken */
	struct ports ports;

	/* What it takes to start a server. */
	const struct reservation *reservation;
	char *bundle; /* an absolute path */
	struct b4ns_policy *policy;
	struct b4ns_policy
		*forwarding; /* the same settings, for the forwarder's ports to be added */
};

#define SERVICE_INIT                                                                               \
	{                                                                                          \
		.listener.sock = -1, .log = -1, .connection = -1, .netns = "", .ports.sock = -1    \
	}

/* Sets by_supervisor, and chooses the listener's path. */
int service_locate(struct service *service, bool by_supervisor, struct b4ns_error *error);

/*
 * Completes the reservation with the id and the flags, checks it, and unless it is a dry run has a
 * worker ready. A server logs in the bundle's directory. Returns the traps that the profile needs.
 * The reservation must last, and ports_await_forwarder must precede the runtime.
 */
int service_reserve(struct service *service, const char *bundle, const char *id, const char *flags,
		    struct reservation *reservation, struct b4ns_error *error);

/*
 * With ports_at_start, once the container has its network: replaces the server if there is an offer
 * for the namespace of process `pid`, and returns 1 if so. The new one has no container yet.
 */
int service_take_ports(struct service *service, pid_t pid, struct b4ns_error *error);

/* The last process to call it removes the listener's file. */
void service_close(struct service *service);

/* Whether service_locate chose this path for a server that we start, and not for a supervisor. */
bool service_has_own_server(const char *listener);
