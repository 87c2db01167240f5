/* SPDX-License-Identifier: MIT */
/* One run of b4ns-dns, as its worker sees it. */
#pragma once

#include <stdint.h>

#include "dns_protocol.h"
#include "relay/relay.h"

struct dns_helper {
	int link; /* -1 unless a helper runs; POLLHUP when that has exited */
	pid_t pid;
	int64_t started_ms;
	int times_asleep; /* as seen by dns_helper_await */
};

struct dns_result {
	struct dns_answer answer;
	int fds[1 + RELAY_SOCKETS_MAX];
	size_t count;
};

/* root may be -1. */
int dns_helper_start(struct dns_helper *helper, char request, int netns, int root);

/*
 * Returns whether it has exited. The container's calls wait while we do, so this gives up on a
 * helper that makes no progress, and from then on returns at once.
 */
bool dns_helper_await(struct dns_helper *helper);

/* Kills a helper that is stopped or overdue. Call it periodically. */
void dns_helper_check(const struct dns_helper *helper);

/* Returns 1 with a result, and 0 if the sender has gone without one. It does not wait. */
int dns_result_receive(int link, struct dns_result *result);

/* Reaps it once it has exited. Returns 1 with a result, 0 without, and -EINTR if it was killed. */
int dns_helper_finish(struct dns_helper *helper, struct dns_result *result);

/* Kills the helper, if one runs, and does not wait for it. */
void dns_helper_abandon(struct dns_helper *helper);
