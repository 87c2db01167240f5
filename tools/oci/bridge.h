/* SPDX-License-Identifier: MIT */
/* Whether a container can have neighbours. */
#pragma once

#include <stdbool.h>

/* Whether the network namespace at this path has a veth. Also true if that cannot be told. */
bool bridge_may_reach(const char *netns);
