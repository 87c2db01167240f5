/* SPDX-License-Identifier: MIT */
#pragma once

#include <cJSON.h>

static inline void json_delete(cJSON **item)
{
	cJSON_Delete(*item);
}

#define cleanup_json __attribute__((cleanup(json_delete)))
#define json_get cJSON_GetObjectItemCaseSensitive

/* A member's text, or "" if it has none. */
static inline const char *json_text(const cJSON *object, const char *name)
{
	return cJSON_GetStringValue(json_get(object, name)) ?: "";
}
