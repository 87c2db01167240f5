/* SPDX-License-Identifier: MIT */
/* The command line that Podman gives pasta. */
#pragma once

#include "mappings.h"

/* The strings point into the command line. */
struct pasta_arguments {
	struct mappings mappings;
	const char *pid_file;	  /* the user's own, or NULL */
	const char **without_tcp; /* the words with "-t none" for the TCP ports, and a final NULL */
};

/* words follow argv[0], and end with NULL. False if memory runs out. Clear it in either case. */
bool pasta_arguments_parse(struct pasta_arguments *arguments, const char *const *words);

void pasta_arguments_clear(struct pasta_arguments *arguments);
