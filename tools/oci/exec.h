/* SPDX-License-Identifier: MIT */
/* An exec can have capabilities that its container did not have when it was admitted. */
#pragma once

#include "b4ns.h"
#include "invocation.h"

/* Refuses one that could remove the firewall, or take descriptors from b4ns's processes. */
int exec_check(const struct invocation *call, const char *runtime, struct b4ns_error *error);
