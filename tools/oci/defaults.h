/* SPDX-License-Identifier: MIT */
/* The files with settings for all containers, and the flags that name them to a worker. */
#pragma once

#include <stdbool.h>

#include "b4ns.h"

#define DEFAULTS_FILE ".config/b4ns/oci.conf"

/*
 * Whether a container is for the host's supervisor. Under RootlessKit's --detach-netns a server
 * would do, but a supervisor that is running has rules of its own, and reloads its containers.
 */
bool defaults_use_supervisor(void);

/*
 * Sets *flags, to be freed, to the defaults and then the container's own flags, with one space
 * between words. supervisor.conf applies to all of RootlessKit's containers. The host's
 * supervisor reads it anyway, so it is named only for a server.
 */
int defaults_gather_flags(char **flags, const char *own, bool by_supervisor,
			  struct b4ns_error *error);
