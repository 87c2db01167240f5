/* SPDX-License-Identifier: MIT */
/*
 * Inward: etcd's keys, as the table in which workers look up other nodes.
 *
 * The keys are listed in pages at one revision, and watched from the next. A
 * watch that breaks resumes where it was; if it cannot, they are listed anew.
 * Only a whole listing is ever written, so until then the old table serves.
 */
#pragma once

#include <stdint.h>

void mirror_open(int runtime_dir, uint32_t host_ip);
void mirror_step(void);

/* Has the table written again. */
void mirror_refresh(void);
/* Forgets what is known, and lists the keys anew. */
void mirror_restart(void);
/* Leaves an empty table, for when nobody will keep it true. */
void mirror_abandon(void);
