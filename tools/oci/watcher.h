/* SPDX-License-Identifier: MIT */
/*
 * b4ns-oci becomes the runtime, so another process has to see the container out.
 * The watcher lasts while the runtime's call does, and then while the container's
 * first process does. A failed create, an exit and a delete all end it alike.
 */
#pragma once

#include "supervisor.h"

struct vigil {
	const char *id;
	const char *pid_file;  /* NULL if the runtime stays in the foreground */
	bool own_pid_file;     /* the engine did not ask for it, so it is removed */
	const char *exemption; /* or NULL: what b4nsctl status is to say meanwhile */
	bool net_admin;
	const struct ticket *ticket; /* held meanwhile */
};

int watcher_start(const struct vigil *vigil, struct b4ns_error *error);
