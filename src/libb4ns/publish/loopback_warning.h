/* SPDX-License-Identifier: MIT */
/*
 * The warning about a published port whose server binds only loopback. It waits a moment, since
 * a server may go on to bind another address.
 */
#pragma once

#include "request/call.h"

struct loopback_warning {
	uint8_t (*ports)[UINT16_MAX + 1]; /* or NULL: the state of each TCP and each UDP port */
	int timer; /* or -1. Its event in the container's set points to this struct. */
};

/* After a bind. `closed` is as for policy_bind. */
void loopback_warning_note(struct container *container, const struct address *local, bool udp,
			   bool closed);

/* When the timer expires, after a sweep of the bindings, and when the container has ended. */
void loopback_warning_give(struct container *container);

void loopback_warning_free(struct loopback_warning *warning);
