/* SPDX-License-Identifier: MIT */
/* Giving up the capabilities that a process has, as root of a rootless engine's user namespace. */
#pragma once

#include <linux/capability.h>
#include <stdbool.h>
#include <stdint.h>

#define CAPABILITY(name) (UINT64_C(1) << CAP_##name)

/*
 * Keeps two masks of capabilities, as far as the process has them: `spare` ones stay
 * permitted but not effective. Sets no_new_privs, and makes the process non-dumpable
 * so that its own uid cannot trace it.
 */
int privileges_keep(uint64_t effective, uint64_t spare);

/* Makes a mask of spare capabilities effective, or spare again. */
int privileges_set_effective(uint64_t capabilities, bool effective);

/* Keeps what a worker needs. */
int privileges_drop(void);
