/* SPDX-License-Identifier: MIT */
/*
 * Copies etcd's keys into the table in which workers look up other nodes' containers.
 *
 * The keys are listed in pages at one revision, and watched from the next. A
 * watch that breaks resumes where it was; if it cannot, they are listed anew.
 * Only a whole listing is ever written, so until then the old table serves.
 */
#pragma once

#include <netinet/in.h>

void mirror_open(int runtime_dir, const struct in6_addr *host_ip);
void mirror_step(void);

/* Has the table written again. */
void mirror_refresh(void);
/* Forgets what is known, and lists the keys anew. */
void mirror_restart(void);
/* Leaves an empty table, for when no instance will keep it up to date. */
void mirror_abandon(void);
