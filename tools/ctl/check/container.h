/* SPDX-License-Identifier: MIT */
/* A throw-away container, which shows whether b4ns works over a runtime. */
#pragma once

#include "b4ns.h"

/* The flag with which b4nsctl check is that container's process. */
#define CONTAINER_FLAG "in-container"

/* kind is "crun" or "runc". Changes the working directory and $HOME. */
int container_try(const char *kind, const char *runtime, struct b4ns_error *error);

/* What the container runs. Returns an exit status. */
int container_main(void);
