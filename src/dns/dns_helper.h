/* SPDX-License-Identifier: MIT */
/* One run of b4ns-dns, as its worker sees it. */
#pragma once

#include <stdint.h>

#include "dns_protocol.h"
#include "relay.h"

struct dns_helper {
	int link; /* -1 unless one runs. It hangs up when the helper has ended. */
	pid_t pid;
	int64_t started;
	int naps; /* how often a wait has found it asleep */
};

struct dns_result {
	struct dns_answer answer;
	int fds[1 + RELAY_SOCKETS_MAX];
	size_t count;
};

/* root may be -1. */
int dns_helper_start(struct dns_helper *helper, char request, int netns, int root);

/*
 * Returns whether it has ended. The container's calls wait too, so this gives up on a
 * helper that makes no progress, and from then on returns at once.
 */
bool dns_helper_await(struct dns_helper *helper);

/* Call now and then. A helper that is stopped or overdue is killed. */
void dns_helper_check(const struct dns_helper *helper);

/* Once it has ended. 1 with a result, 0 if it had none to give, and -EINTR if it was killed. */
int dns_helper_finish(struct dns_helper *helper, struct dns_result *result);

/* Whether or not one runs. */
void dns_helper_abandon(struct dns_helper *helper);
