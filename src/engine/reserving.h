/* SPDX-License-Identifier: MIT */
/* What can be said of a container that does not exist yet, from what b4ns-oci has read about it. */
#pragma once

#include "worker/reservation.h"

/* Fails if the policy's egress rules could not be enforced, or those of its network's members. */
int reservation_admit(const struct reservation *reservation, const struct b4ns_policy *policy,
		      struct b4ns_error *error);

/* If it does, and the container may have neighbours on a bridge, those need trap-accept. */
bool reservation_publishes_tcp(const struct b4ns_policy *policy);

/* The traps for its profile, if a supervisor is to serve it. */
unsigned reservation_traps(const struct b4ns_policy *policy);
