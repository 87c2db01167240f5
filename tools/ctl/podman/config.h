/* SPDX-License-Identifier: MIT */
/* The few settings of Podman's [engine] table that concern b4ns, merged as Podman merges them. */
#pragma once

#include "base/json.h"
#include "setup.h"

enum config_list {
	LIST_HELPERS,
	LIST_JSON,
	LIST_NO_CGROUPS,
	LIST_KVM,
	CONFIG_LISTS
};

struct config {
	char *runtime;	       /* a name or a path; NULL if no file sets it */
	cJSON *runtimes;       /* for each name, its paths */
	cJSON *runtimes_flags; /* for each name, its flags */
	struct {
		const char *key;
		cJSON *items;
		bool is_set;  /* by some file */
		bool appends; /* {append=true} holds for later files too */
	} lists[CONFIG_LISTS];
};

enum config_view {
	CONFIG_WITHOUT_US, /* every file but our drop-in */
	CONFIG_IN_FORCE,   /* with that, and with the environment's overrides */
};

/* An error names the file and the line. Clear the configuration even then. */
int config_load(struct config *config, const struct setup *setup, enum config_view view,
		struct b4ns_error *error);
void config_clear(struct config *config);

#define cleanup_config __attribute__((cleanup(config_clear)))
