/* SPDX-License-Identifier: MIT */
/*
 * The containers that this supervisor has started a keeper for, or adopted. An id is unique only
 * within one runtime's state directory, so a container is known by its id and its network
 * namespace.
 */
#pragma once

#include "b4ns.h"
#include "worker/reservation.h"

struct supervisor;

/* Gives a complete hand-over (consumed) to its container's keeper, which is started if need be. */
void containers_hand_over(struct supervisor *supervisor, struct b4ns_handover *handover);

/* Starts a keeper ahead of its container. The keeper answers on sock, which is consumed. */
void containers_reserve(struct supervisor *supervisor, const struct reservation *reservation,
			int sock);

/* Takes over the running containers of earlier supervisors on the same socket. */
void containers_adopt(struct supervisor *supervisor);
/* Whether one of those still runs. */
bool containers_have_adopted(const struct supervisor *supervisor);

/* A child has been reaped. It is ignored unless it was a keeper. */
void containers_keeper_exited(struct supervisor *supervisor, pid_t pid, int status);

/* Forgets the containers that have ended. Returns when to call it again, or INT64_MAX. */
int64_t containers_sweep(struct supervisor *supervisor);

/* Asks every keeper to have its worker read the --config files again. */
void containers_reload(const struct supervisor *supervisor);

void containers_release(struct supervisor *supervisor);
