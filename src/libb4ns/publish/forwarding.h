/* SPDX-License-Identifier: MIT */
/*
 * What sets --forward apart from --publish. An engine's port forwarder connects to the container's
 * own address, so that decides which servers it reaches and what they see.
 */
#pragma once

#include "bindings.h"
#include "request/call.h"

/* Whether the forwarder of the binding's port, if there is one, would reach it. */
bool forwarding_reaches(struct container *container, const struct binding *binding);

/*
 * For a host socket that was accepted: turns its two addresses into those that its program should
 * see. False, and no change, unless it came to a forwarded port.
 */
bool forwarding_translate(const struct call *call, int sock, struct address *local,
			  struct address *peer);

/* Connects as the forwarder would, for a client of this family. It may still be connecting. */
int forwarding_connect(struct container *container, const struct publish *rule, bool v4);
