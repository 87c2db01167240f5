/* SPDX-License-Identifier: MIT */
/* What can be learnt about a container from outside its namespaces. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Whether a bundle's path is one that Podman, Buildah, CRI-O or containerd makes. */
bool bundle_belongs_to_engine(const char *path);

/* Whether its network namespace has an IPv4 route, or an IPv6 address outside loopback. */
bool process_has_network(pid_t pid);

/* Whether it has a seccomp filter, as the subject of a genuine hand-over does. */
bool process_is_filtered(pid_t pid);

/* 1 if the capability is in its bounding set, 0 if not, or a negative errno. */
int process_can_have(pid_t pid, int capability);
