/* SPDX-License-Identifier: MIT */
/*
 * The one lease that all of this node's keys are attached to. Its id is kept in a
 * file, so that an instance that takes over can renew it, and recognise the keys.
 * A renewal goes through the cluster's leader, so it also detects a server that
 * has gone silent or is cut off from the others, which an idle watch cannot.
 */
#pragma once

#include <stdint.h>

/* lost is called when etcd no longer has the lease. A new one is then asked for. */
void lease_open(int file, void (*lost)(void));
void lease_step(void);

/* 0 while there is none. */
int64_t lease_id(void);
