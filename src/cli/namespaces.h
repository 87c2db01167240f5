/* SPDX-License-Identifier: MIT */
/* Moves the calling process into new namespaces, or into a container's network. */
#pragma once

#include <stdbool.h>

#include "b4ns.h"

/* Whether the kernel gives user namespaces only to programs whose AppArmor profile allows them. */
bool namespaces_need_profile(void);

/* Enters new user and network namespaces, with the same uid and gid. */
int namespaces_create(struct b4ns_error *error);

/* Writes a file under /proc/sys/net, which is that of the caller's network namespace. */
int namespaces_set_sysctl(const char *name, const char *value);

/*
 * Joins the network namespace of `process`, a /proc/PID, and the user namespace
 * that owns it, if `identity` is its net/dev. -EAGAIN while the process is not
 * dumpable, as a runtime's is until it executes the container's program.
 */
int namespaces_join_network(int process, int identity, struct b4ns_error *error);
