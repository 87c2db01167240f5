/* SPDX-License-Identifier: MIT */
/* Finding a container its supervisor, and booking a worker there (see reservation.h). */
#pragma once

#include <stdbool.h>
#include <sys/un.h>

#include "worker/reservation.h"

/* Closing the descriptors cancels the booking, and stops a supervisor that was started for it. */
struct ticket {
	struct sockaddr_un listener;
	bool shared; /* the supervisor is the host's, and not this container's own */
	int connection, lifeline;
};

void book_close(struct ticket *ticket);

/* Whether the engine is cut off from the host's network, and needs the host's supervisor. */
bool book_is_shared(void);

/* Settles the listener's path: the host's supervisor if ticket->shared, and otherwise a new one. */
int book_locate(struct ticket *ticket, struct b4ns_error *error);

/* Whether the host's supervisor is listening. */
bool book_has_supervisor(void);

/* Returns the traps that the profile needs. A supervisor of its own logs in the bundle. */
int book_worker(struct ticket *ticket, const char *bundle, const char *id, const char *flags,
		struct reservation booking, struct b4ns_error *error);

/* A connection to a socket in $XDG_RUNTIME_DIR, on which no read waits for ever. */
int book_connect(const char *name);
