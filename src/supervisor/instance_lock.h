/* SPDX-License-Identifier: MIT */
/*
 * A supervisor has no channel to the keepers of an earlier one on its socket. So that
 * it can at least say so, each supervisor shares a lock with its keepers: on the
 * socket's directory, at a byte that stands for the socket's name.
 */
#pragma once

#include <stdbool.h>
#include <sys/un.h>

/* Takes the lock, for as long as the process or a child lasts. A failure only costs the answer. */
void lineage_join(const struct sockaddr_un *socket);

/* Whether keepers of an earlier supervisor are left. */
bool lineage_has_orphans(void);
