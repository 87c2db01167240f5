/* SPDX-License-Identifier: MIT */
/* The files with settings for all containers, and the flags that name them to a worker. */
#pragma once

#include <stdbool.h>

#include "b4ns.h"

#define DEFAULTS_FILE ".config/b4ns/oci.conf"

/*
 * The defaults and then the container's own flags, with one space between words. RootlessKit's
 * containers are under supervisor.conf, so that is named too unless the host's supervisor,
 * which reads it, is the one to serve.
 */
int defaults_gather_flags(char **flags, const char *own, bool hosts_supervisor,
			  struct b4ns_error *error);
