/* SPDX-License-Identifier: MIT */
/*
 * With its bypass4netns annotation, nerdctl writes a seccomp profile of its own, which leaves
 * ways to the host's loopback open. It also gives the container's ports to a daemon instead
 * of RootlessKit, and that starts the listener which the profile names.
 */
#pragma once

#include "b4ns.h"

struct nerdctl_profile {
	char *base;	/* the profile as it was before nerdctl added the listener */
	char *listener; /* the socket of the supervisor that b4nsd will start; NULL without b4nsd */
};

/* Leaves both NULL if the profile (JSON text, or NULL) is not nerdctl's. */
int nerdctl_read_profile(struct nerdctl_profile *result, const char *profile,
			 struct b4ns_error *error);
void nerdctl_clear(struct nerdctl_profile *profile);
