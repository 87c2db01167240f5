/* SPDX-License-Identifier: MIT */
/*
 * Outward: the listeners that this node's containers announce, as keys in etcd.
 *
 * A key is written only while it is missing or on this node's lease, and deleted
 * only while on that lease. A container may give itself any address, and must
 * not get another node's key by that.
 */
#pragma once

#include "entries.h"

/*
 * Returns a descriptor: when it is readable, call exports_notice. changed is
 * called when an answer of exports_have does.
 */
int exports_open(uint32_t host_ip, void (*changed)(void));
void exports_notice(void);
void exports_step(void);

/* Whether etcd has been told of every change that was noticed. */
bool exports_are_settled(void);
/* Whether a container here listens on that address and port. */
bool exports_have(place key);

/* What etcd holds under a key: a host on a lease, or with host 0 nothing of use. */
void exports_observe(place key, place host, int64_t lease);
/* Any key may have gone unobserved. */
void exports_restore(void);
