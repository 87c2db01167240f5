/* SPDX-License-Identifier: MIT */
/*
 * Reserving a worker for a container (see worker/reservation.h). Under an engine in the host's
 * network namespace, each container gets a private supervisor, which b4ns-oci starts. An engine
 * that is cut off from that namespace uses the shared one that runs on the host.
 */
#pragma once

#include <stdbool.h>
#include <sys/un.h>

#include "worker/reservation.h"

enum supervisor_kind {
	SUPERVISOR_PRIVATE,
	SUPERVISOR_SHARED
};

/* Closing the descriptors cancels the reservation, and stops a private supervisor. */
struct supervisor_link {
	enum supervisor_kind kind;
	struct sockaddr_un address;
	int connection;
	int exit_fd; /* the other end of a private supervisor's --exit-fd and --ready-fd */
};

#define SUPERVISOR_LINK_INIT                                                                       \
	{                                                                                          \
		.connection = -1, .exit_fd = -1                                                    \
	}

/* The kind that can give host sockets to this engine's containers. */
enum supervisor_kind supervisor_needed(void);

/* Whether the shared supervisor is listening. */
bool supervisor_is_listening(void);

/* Sets link->kind, and chooses the socket's path. */
int supervisor_locate(struct supervisor_link *link, enum supervisor_kind kind,
		      struct b4ns_error *error);

/*
 * Completes the reservation with the id and the flags, and sends it. A private supervisor is
 * started first, and logs in the bundle's directory. Returns the traps that the profile needs.
 */
int supervisor_reserve(struct supervisor_link *link, const char *bundle, const char *id,
		       const char *flags, struct reservation *reservation,
		       struct b4ns_error *error);

void supervisor_close(struct supervisor_link *link);

/* Connects to a socket in $XDG_RUNTIME_DIR. Reads on the connection time out. */
int connect_in_runtime_dir(const char *name);
