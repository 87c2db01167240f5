/* SPDX-License-Identifier: MIT */
/*
 * A worker's side of its b4ns-probe (see probe_link.h). The probe runs while it
 * has a flag or has been given a connection. What it has not yet taken waits
 * here, so the worker never does.
 */
#pragma once

#include <stdbool.h>

#include "peers/shortcuts.h"

struct prober {
	unsigned flags;
	uint64_t token;
	int start_fds[3]; /* borrowed: those of PROBE_START */
	int keeper;	  /* borrowed: a pidfd */
	int events;	  /* borrowed: an epoll set, for the link and the timer */

	pid_t pid;
	int link, timer;
	int64_t start_after;
	struct shortcut_table shortcuts;
	struct port *ports;
	struct visit *first, *last;
	size_t visit_count;
};

/* The callbacks of b4ns_context_set_relay, for a prober. */
b4ns_listener_fn prober_announce;
b4ns_relay_fn prober_relay;

/* Does whatever is due. Call it at first, and whenever `events` is readable. */
void prober_attend(struct prober *prober);
/* The probe is left to finish the connections that it has. */
void prober_release(struct prober *prober);
