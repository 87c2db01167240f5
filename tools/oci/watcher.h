/* SPDX-License-Identifier: MIT */
/*
 * b4ns-oci becomes the runtime, so another process holds its struct service until the
 * container ends, and passes hand-overs on. This watcher lasts while the runtime's call does, and
 * then while the container's first process does. A failed create, an exit and a delete all end it
 * alike.
 *
 * Where the forwarder starts after `create`, the watcher also takes its ports, when `start` asks.
 */
#pragma once

#include "service.h"

struct watched_container {
	const char *id;
	const char *bundle;
	const char *pid_file;  /* NULL if the runtime stays in the foreground */
	bool own_pid_file;     /* the engine did not ask for it, so it is removed */
	const char *exemption; /* or NULL: what b4nsctl status is to say meanwhile */
	bool net_admin;
	struct service *service;
};

int watcher_start(const struct watched_container *container, struct b4ns_error *error);
