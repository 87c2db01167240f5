/* SPDX-License-Identifier: MIT */
/*
 * The code that runs in a namespace helper, and its protocol on a SOCK_SEQPACKET socket.
 *
 * Each request gets one reply. If that carries a descriptor, an empty second reply follows once
 * the helper has closed its own copy.
 */
#pragma once

#include "nshelper.h"

struct nshelper_request {
	nshelper_task *task; /* the helper is a fork that never execs, so the address is valid */
	bool returns_fd, joins_netns, as_owner;
	struct identity caller;
	max_align_t data[];
};

/* The descriptors that come with a request: the identity's, the network namespace, the task's. */
enum {
	REQUEST_FD_NETNS = IDENTITY_FDS,
	REQUEST_FD_TASK,
};

struct nshelper_reply {
	int result;
	/* This helper is dead or could not take on the identity. A new one might succeed. */
	bool needs_new_helper;
};

/* The main function of a helper. Both descriptors must be above 2. Returns its exit status. */
int nshelper_serve(int sock, int userns);

/* Whether a namespace link such as /proc/TID/ns/user names this user namespace. */
bool userns_is_at(const char *path, int userns);
