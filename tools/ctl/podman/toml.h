/* SPDX-License-Identifier: MIT */
/* As much TOML as it takes to read strings and lists from containers.conf, and to write them. */
#pragma once

#include <stdio.h>

#include "b4ns.h"
#include "base/json.h"

/* Joins the parts of a key, which may themselves have dots. */
#define TOML_DOT "\n"

/*
 * Adds a member to `settings` for each value in the text, whose lines end in LF. The member's name
 * is the whole key, however tables spell it, and its valueint is the line. A number or a date
 * becomes null. An error starts with the line's number. Repeated keys are not noticed.
 */
int toml_parse(const char *text, cJSON *settings, struct b4ns_error *error);

/* Writes a string in quotes. */
void toml_put_string(FILE *file, const char *text);
