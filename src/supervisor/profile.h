/* SPDX-License-Identifier: MIT */
/* b4ns-supervisor --print-profile */
#pragma once

#include "serve/peering.h"

/*
 * Prints the OCI seccomp profile for these settings, merged into the one at base_path unless that
 * is "". Logs a failure. It adds to the policy, which must not be served afterwards.
 */
int profile_print(struct b4ns_policy *policy, const struct shortcut_scope *scope,
		  const char *listener_path, const char *base_path);
