/* SPDX-License-Identifier: MIT */
/* What can be told of a container from outside its namespaces. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Whether a bundle's path is one that Podman, Buildah, CRI-O or containerd makes. */
bool bundle_is_an_engines(const char *path);

/* The inode of a file such as "ns/net" in the process's directory, or 0 if it has ended. */
ino_t process_inode(pid_t pid, const char *name);

/* Whether the process's network namespace has an address or a route outside loopback. */
bool process_has_network(pid_t pid);

/* Whether it has a seccomp filter, as the subject of a hand-over must. */
bool process_is_filtered(pid_t pid);

/* 1 if the process or a descendant can come to have the capability, and otherwise 0. */
int process_can_have(pid_t pid, int capability);
