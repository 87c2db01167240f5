/* SPDX-License-Identifier: MIT */
/* The containers in the status directory. A container may have written anything to those files. */
#pragma once

#include <stdbool.h>

#include "base/json.h"
#include "worker/denials.h"
#include "worker/status.h"

struct status_entry {
	struct status_head head;
	bool served;		 /* its worker is running */
	bool first_process_runs; /* head.pid has neither ended nor been reused */
	struct b4ns_port *ports;
	char *file; /* the contents, into which the strings point */
	const char *id;
	const char *reason;		     /* why it never had a worker, or "" */
	const char *bundle, *forwarder_note; /* or "" */
	const char *command, *end; /* words, each with its NUL, up to the end of the file */
	struct denial denials[DENIALS_KEPT];

	/* Filled in while the report is made. */
	char *name;	 /* its engine's, or NULL */
	bool hidden;	 /* the command line names other containers */
	pid_t member;	 /* a process in its network namespace, or 0 */
	bool incomplete; /* some of its sockets cannot be seen */
	cJSON *sockets;	 /* its array in the report */
};

struct entries {
	struct status_entry *list; /* the oldest first */
	size_t count;
};

/* Also removes the files of containers that have ended. Logs a failure. */
int entries_read(struct entries *entries);
void entries_clear(struct entries *entries);
