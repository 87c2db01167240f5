/* SPDX-License-Identifier: MIT */
/* The files with settings for all containers, and the flags that name them to a worker. */
#pragma once

#include "b4ns.h"
#include "supervisor.h"

#define DEFAULTS_FILE ".config/b4ns/oci.conf"

/*
 * Sets *flags, to be freed, to the defaults and then the container's own flags, with one space
 * between words. supervisor.conf applies to all of RootlessKit's containers. The shared
 * supervisor reads it anyway, so it is named only for a private one.
 */
int defaults_gather_flags(char **flags, const char *own, enum supervisor_kind supervisor,
			  struct b4ns_error *error);
