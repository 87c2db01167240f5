/* SPDX-License-Identifier: MIT */
/* What a compiled seccomp filter can do with a set of calls. */
#pragma once

#include <linux/filter.h>

#include "cubes.h"

#define ACTION_DENY 0x1U /* an errno, a signal, or death */
#define ACTION_NOTIFY 0x2U
#define ACTION_OTHER 0x4U /* the call may run unseen */

/*
 * The ACTION_ bits for the calls of that number whose arguments are in the cube. It may give too
 * many, but never too few. arch is an AUDIT_ARCH_ value.
 */
unsigned possible_actions(const struct sock_fprog *program, uint32_t arch, int nr,
			  const struct cube *args);
