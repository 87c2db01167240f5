/* SPDX-License-Identifier: MIT */
/*
 * How b4ns-oci has a supervisor start a worker ahead of its container, so that a bad flag or a port
 * in use can fail `create`. It sends a reservation to the supervisor's socket, in one write, and
 * the worker answers. The worker then holds the ports until the hand-over with that id and those
 * flags comes, or the connection closes.
 */
#pragma once

#include <stdbool.h>

#include "b4ns.h"

#define RESERVATION_MAGIC "b4ns reserve 3" /* the number changes with the layout */
#define RESERVATION_SYSCTL "net.b4ns"	   /* where the user gives the flags */

struct reservation {
	char magic[16];
	char id[256];
	char flags[4096];   /* as b4ns_handover_metadata will have them */
	char exemption[64]; /* why it is to run without b4ns, or "" */
	bool dry_run;	    /* no hand-over will come here: only check the flags */
	bool no_network;    /* it will have loopback alone, for certain */
	bool net_admin, pod_infra;
	bool may_have_neighbours; /* on a bridge */
	uint64_t netns;		  /* the inode of the network namespace that it joins, or 0 */
};

struct reservation_answer {
	uint32_t traps; /* that the profile needs, or 0 with an error */
	struct b4ns_error error;
};
