/* SPDX-License-Identifier: MIT */
/* The containers in the status directory. A container may have written anything there. */
#pragma once

#include <stdbool.h>

#include "base/json.h"
#include "worker/status.h"

struct status_entry {
	struct status_head head;
	bool served;	  /* its worker lives */
	bool first_alive; /* head.pid is still its first process */
	struct b4ns_port *ports;
	const char *id, *reason, *command, *end; /* in `file`; command's words go on until end */
	char *file;

	/* Left to the reader. */
	pid_t member;	 /* a process in its network namespace, or 0 */
	bool incomplete; /* some of its sockets cannot be seen */
	cJSON *sockets;
};

struct entries {
	struct status_entry *list; /* the oldest first */
	size_t count;
};

/* Also removes the files of containers that have ended. Logs a failure. */
int entries_read(struct entries *entries);
void entries_clear(struct entries *entries);
