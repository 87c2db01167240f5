/* SPDX-License-Identifier: MIT */
/*
 * Writes to etcd the published ports that this node's containers announce.
 *
 * A key is written only while it is missing or on this node's lease, and deleted
 * only while on that lease. A container may give itself any address, and must
 * not get another node's key that way.
 */
#pragma once

#include "keys.h"

/*
 * Returns a descriptor: when it is readable, call exports_schedule_scan. `changed` is called when
 * the answer of exports_have changes for any key.
 */
int exports_open(const struct in6_addr *host_ip, void (*changed)(void));
void exports_schedule_scan(void);
void exports_step(void);

/* Whether etcd has every change up to the last exports_schedule_scan. */
bool exports_are_settled(void);
/* Whether a container on this node listens on that address and port. */
bool exports_have(const struct address *key);

/* Takes what etcd now holds under a key, or NO_ADDRESS for nothing usable, and corrects it. */
void exports_observe(const struct address *key, const struct address *host, int64_t lease);
/* Writes every key again, for when a change in etcd may have gone unobserved. */
void exports_resend_all(void);
