/* SPDX-License-Identifier: MIT */
/* A spec is bypass4netnsd's description, in JSON, of one container's supervisor. */
#pragma once

#include <cJSON.h>

#include "b4ns.h"

struct spec {
	cJSON *json;  /* every known field and no other, as Go would encode it */
	cJSON *flags; /* for the supervisor: an array of strings, each --NAME=VALUE */
	const char *id, *socket_path, *pid_path; /* within json; a path may be empty */
};

/* A NUL follows the text. Release the spec after a failure too. */
int spec_parse(struct spec *spec, const char *text, size_t length, struct b4ns_error *error);
void spec_release(struct spec *spec);
