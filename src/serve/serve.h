/* SPDX-License-Identifier: MIT */
/* Serving a container whose network, if it has one, is another's: an engine's or a runtime's. */
#pragma once

#include "engine/engine.h"
#include "peering.h"
#include "worker/worker.h"

/* It owns its descriptors, and what its worker does. */
struct serve_args {
	struct worker worker; /* as for worker_start */
	const struct shortcut_scope *scope;
	/* Of this, only pid, traps, under_engine, has_link and what config_known covers. */
	struct engine_container container;
	/* As in struct status_subject. */
	const char *id, *bundle, *forwarder_note;
	char *const *command;
	int notify;
	/*
	 * The container's network namespace, if its first process itself waits for worker.answer,
	 * and otherwise -1. Such a process need not be killed if it is refused.
	 */
	int netns;
};

/*
 * Makes the caller, after worker_detach, the container's keeper. It returns in each worker that has
 * finished, and in the keeper only if no worker could be started. Reports a failure.
 */
int serve_container(const struct serve_args *args);

/* After a failure of interface_open with this code: logs it, and returns the state. */
enum status_interface serve_report_no_interface(const struct b4ns_policy *policy, int code,
						const struct b4ns_error *cause);

/* In the place of serve_container: refuses the container for this reason, and returns code. */
int serve_refuse(const struct serve_args *args, int code, const struct b4ns_error *error);
