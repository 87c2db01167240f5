/* SPDX-License-Identifier: MIT */
#pragma once

#include <linux/capability.h>
#include <stdint.h>

#define CAPABILITY(name) (UINT64_C(1) << CAP_##name)

/*
 * Gives up all other capabilities, the means to gain any, and being traced by
 * its own uid. The spare ones stay permitted, and are not effective.
 */
int privileges_keep(uint64_t effective, uint64_t spare);

/* Keeps what a worker needs. */
int privileges_drop(void);
