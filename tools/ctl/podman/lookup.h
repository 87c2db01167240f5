/* SPDX-License-Identifier: MIT */
/* The programs that Podman would run under a configuration, if there were no b4ns. */
#pragma once

#include "config.h"

struct runtime {
	const char *kind; /* one of runtime_kinds */
	const char
		*name; /* by which Podman's lists know it; it lasts as long as the configuration */
	struct path path;
};

/* Fails if the runtime is missing, or is neither crun nor runc. */
int lookup_runtime(struct runtime *runtime, const struct config *config, struct b4ns_error *error);

/* The path of pasta or rootlessport, or "". */
struct path lookup_helper(const char *name, const struct config *config, const struct setup *setup);
