/* SPDX-License-Identifier: MIT */
/* Where Podman is, and where b4nsctl enable keeps what it writes. */
#pragma once

#include <limits.h>

#include "b4ns.h"

#define RUNTIME_PREFIX "b4ns-oci-"

/*
 * A path in a value, so that it needs no freeing. One that is too long is "", which no call takes.
 */
struct path {
	char text[PATH_MAX];
};

struct setup {
	struct path podman;    /* empty if it is not on PATH */
	struct path user_conf; /* the user's containers.conf */
	struct path drop_in;   /* ours */
	struct path links;     /* our directory of symbolic links */
	struct path helpers;   /* in that: where Podman finds b4ns-ports */
	struct path real;      /* in that: where b4ns-ports finds Podman's helpers */
};

/* Each ends with NULL. */
extern const char *const runtime_kinds[]; /* crun and runc */
extern const char *const port_helpers[];  /* pasta and rootlessport */

__attribute__((format(printf, 1, 2))) struct path path_format(const char *format, ...);
/* Where a symbolic link points, or "". */
struct path path_read_link(const char *link);

int setup_locate(struct setup *setup, struct b4ns_error *error);
/* Our links for a kind of runtime: to b4ns-oci, and to the runtime itself. */
struct path setup_wrapper_link(const struct setup *setup, const char *kind);
struct path setup_runtime_link(const struct setup *setup, const char *kind);
