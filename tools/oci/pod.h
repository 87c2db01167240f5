/* SPDX-License-Identifier: MIT */
/* The flags of a Podman pod, which Podman gives to the pod's infra container alone. */
#pragma once

#include "bundle.h"
#include "invocation.h"

/*
 * Adjusts bundle->flags. An infra container forwards the pod's ports, so that any member may
 * listen on them. A member gets the pod's other flags, before its own. A container that would
 * escape a pod's flags is refused.
 */
int pod_apply_flags(struct bundle *bundle, const struct invocation *call, struct b4ns_error *error);
