/* SPDX-License-Identifier: MIT */
/* The keeper's side of a reservation, which worker/reservation.h describes. */
#pragma once

#include "serve.h"

/*
 * Checks that the container can be served, binds its host ports, and tells b4ns-oci the outcome.
 * traps are those that the container's flags need.
 */
int reservation_grant(const struct keeper_args *args, struct b4ns_policy *policy, unsigned traps,
		      struct b4ns_error *error);

/* Tells b4ns-oci of a failure that came before reservation_grant could be called. */
void reservation_refuse(int sock, const struct b4ns_error *error);

/*
 * Waits for the container's first hand-over, and stores it in args. -ESRCH if none will come.
 * Sets *reload if the supervisor asks for one meanwhile.
 */
int reservation_await_handover(struct keeper_args *args, int channel, bool *reload);
