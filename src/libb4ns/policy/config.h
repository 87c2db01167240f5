/* SPDX-License-Identifier: MIT */
/* A file of settings: on each line a name, and after white space or = its value. */
#pragma once

#include "b4ns.h"

/* value is NULL if the line has none. */
typedef int config_setter(void *data, const char *name, const char *value,
			  struct b4ns_error *error);

/* Reads a file into *text, to be freed, and returns its length. */
int config_read(const char *path, char **text, struct b4ns_error *error);
/* Stops at the first failure, and puts path and the line's number before its message. */
int config_parse(const char *path, const char *contents, size_t length, config_setter *set,
		 void *data, struct b4ns_error *error);
