/* SPDX-License-Identifier: MIT */
/* The daemons on the host that look up names for others. */
#pragma once

#include "b4ns.h"

/* From now on, the container cannot have one of them look up a name. */
void resolver_daemons_deny(struct b4ns_context *context);
