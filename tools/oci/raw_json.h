/* SPDX-License-Identifier: MIT */
/*
 * JSON objects that are edited without harm to their other members. cJSON would
 * round a number such as RLIM_INFINITY and cut a string at \u0000, so each value
 * is kept as its text, in a raw item, and printed as it came.
 */
#pragma once

#include <stdbool.h>

#include "base/json.h"

/* Splits valid JSON into members. NULL text or any other value has none. NULL: no memory. */
cJSON *raw_json_split(const char *text);

/* A member's text, or NULL if it is missing or null. */
const char *raw_json_get(const cJSON *object, const char *name);

/* Sets a member to a text, or with NULL removes it. */
bool raw_json_set(cJSON *object, const char *name, const char *text);

/* Sets a member to any item's text. */
bool raw_json_nest(cJSON *object, const char *name, const cJSON *item);
