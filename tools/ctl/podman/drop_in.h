/* SPDX-License-Identifier: MIT */
/* The text of our drop-in for containers.conf. */
#pragma once

#include "lookup.h"

struct drop_in {
	const struct setup *setup;
	const struct config *config;   /* without us */
	const struct runtime *runtime; /* to put b4ns in front of, or NULL */
	bool takes_ports;
	/* A bit for each of runtime_kinds whose name stays defined, if it has links. */
	unsigned kept;
};

/* Sets *text, to be freed. Fails for a path that TOML cannot hold. */
int drop_in_format(const struct drop_in *drop_in, char **text, struct b4ns_error *error);
