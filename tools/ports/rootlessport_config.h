/* SPDX-License-Identifier: MIT */
/* The JSON that Podman gives rootlessport on standard input. */
#pragma once

#include "base/json.h"
#include "mappings.h"

#define ROOTLESSPORT_EXIT_FD 3	/* a pipe that conmon holds open */
#define ROOTLESSPORT_READY_FD 4 /* a pipe that gets one byte */

struct rootlessport_config {
	struct mappings mappings;
	bool on_bridge;	   /* podman network connect will look for its socket */
	char *without_tcp; /* the JSON with only the UDP mappings; NULL if there is an obstacle */
	cJSON *json;
};

/* What is not JSON has no mappings. */
void rootlessport_config_parse(struct rootlessport_config *config, const char *text);

void rootlessport_config_clear(struct rootlessport_config *config);
