/* SPDX-License-Identifier: MIT */
#pragma once

#include "invocation.h"

/* Refuses an exec that could remove the firewall which holds a container's egress rules. */
int exec_check(const struct call *call, struct b4ns_error *error);
