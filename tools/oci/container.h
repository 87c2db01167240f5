/* SPDX-License-Identifier: MIT */
/* What a container's configuration, a parsed config.json, says of its powers and its network. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/json.h"
#include "worker/reservation.h"

/* Its entry of that type in linux.namespaces, or NULL. */
const cJSON *container_namespace(const cJSON *config, const char *type);

/* Why the container is to be left untouched, or NULL. */
const char *container_exemption(const cJSON *config);

bool container_shares_our_user_namespace(const cJSON *config);

/*
 * Whether it has CAP_SYS_PTRACE in our user namespace. Being non-dumpable is no guard against
 * that, nor is its pid namespace: SO_PEERPIDFD gives a pidfd across one.
 */
bool container_can_trace_us(const cJSON *config);

/* Whether it only holds a pod's namespaces. */
bool container_is_pod_infra(const cJSON *config);

/* The process whose network namespace it joins as /proc/PID/ns/net, or 0. */
pid_t container_network_owner(const cJSON *config);

/* Whether it is known to have loopback alone. */
bool container_has_no_network(const cJSON *config);

/* Fills in what a reservation says of its capabilities and its network. */
void container_describe(const cJSON *config, struct reservation *reservation);

/* Refuses those with which crun would load another filter, or give ours to another listener. */
int container_check_annotations(const cJSON *config, struct b4ns_error *error);

/* Whether the `process` object of an OCI configuration has the capability in any set. */
bool process_has_capability(const cJSON *process, const char *name);
