/* SPDX-License-Identifier: MIT */
/*
 * How a restarted supervisor finds the keepers of its predecessors.
 *
 * A keeper holds a copy of the supervisor's end of its channel, and gives it to whoever connects to
 * its socket in the runtime directory, as b4ns-server does. One message, which describes the
 * container, stays queued at that end. Each supervisor only peeks at it.
 */
#pragma once

#include <sys/types.h>

#include "worker/channel.h"

struct kept_container {
	pid_t pid; /* of its first process */
	unsigned traps;
	const char *id;
	const char *flags;
};

/*
 * In a keeper, whose channel has a runtime_end. `supervisor` is the path of the supervisor's
 * socket. After a failure the container is served all the same.
 */
void adoption_offer(struct channel *channel, const char *supervisor,
		    const struct kept_container *container);

/* Gets a channel, which it consumes, and strings that last only for the call. */
typedef int adopt_fn(void *data, const struct kept_container *container, int channel);

/* Calls `adopt` for each keeper of an earlier supervisor on that socket. Logs failures. */
void adoption_find(const char *supervisor, adopt_fn *adopt, void *data);
