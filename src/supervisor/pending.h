/* SPDX-License-Identifier: MIT */
/*
 * Connections to the supervisor's socket whose hand-over is not complete yet.
 *
 * crun connects when it creates a container, and may send only when it starts it. So a silent
 * client may wait for ever, and only one that has begun to send has a deadline.
 */
#pragma once

#include <stdbool.h>

#include "b4ns.h"

#define PENDING_CONNECTIONS_MAX 256

struct supervisor;

struct pending_connection {
	int sock;
	pid_t client;
	struct b4ns_handover *handover; /* what has been read so far */
	bool has_sent;
	int64_t deadline; /* with has_sent, when to refuse it; otherwise when to log its silence */
};

/* Accepts one connection. At the limit, the oldest is dropped. */
void pending_accept(struct supervisor *supervisor);

/* Reads from a connection if poll gave it revents, and enforces its deadline. May remove it. */
void pending_dispatch(struct supervisor *supervisor, size_t index, short revents);

void pending_release(struct supervisor *supervisor);
