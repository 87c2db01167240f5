/* SPDX-License-Identifier: MIT */
/* The real OCI runtime, crun or runc, that b4ns-oci stands in front of. */
#pragma once

#include <stdbool.h>

#include "b4ns.h"
#include "base/json.h"
#include "invocation.h"

/* The path (to be freed) of the runtime that this program's name stands for. */
int runtime_find(char **path, struct b4ns_error *error);

/* Whether it can load a filter with this flag on this kernel. False if it cannot say. */
bool runtime_supports_seccomp_flag(const char *runtime, const char *flag);

/* Executes it with the engine's arguments, and adds --pid-file unless pid_file is NULL. */
int runtime_exec(char *runtime, const struct invocation *call, char *pid_file,
		 struct b4ns_error *error);

/* What the runtime's `state` prints for a container, or NULL. */
cJSON *runtime_state(const char *runtime, const struct invocation *call, const char *id);
