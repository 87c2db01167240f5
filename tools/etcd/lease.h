/* SPDX-License-Identifier: MIT */
/*
 * The one lease on which this node's keys live. Its id is kept in a file, so
 * that the instance that takes over goes on with it, and knows its keys by it.
 * Renewals go through the leader, so they also find out a server that has gone
 * silent or is cut off from its cluster, which a quiet watch cannot.
 */
#pragma once

#include <stdint.h>

/* lost is called when etcd no longer has the lease. A new one is then asked for. */
void lease_open(int file, void (*lost)(void));
void lease_step(void);

/* 0 while there is none. */
int64_t lease_id(void);
