/* SPDX-License-Identifier: MIT */
/* Shorthands for cJSON. */
#pragma once

#include <cJSON.h>
#include <stdbool.h>
#include <string.h>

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

static inline double json_number(const cJSON *object, const char *name, double absent)
{
	const cJSON *member = json_get(object, name);

	return cJSON_IsNumber(member) ? member->valuedouble : absent;
}

/* Whether the array has this string. */
static inline bool json_lists(const cJSON *array, const char *text)
{
	const cJSON *item;

	cJSON_ArrayForEach (item, array)
		if (cJSON_IsString(item) && !strcmp(item->valuestring, text))
			return true;
	return false;
}

/* Sets a member to item (consumed), and returns that. NULL if either was not allocated. */
static inline cJSON *json_set(cJSON *object, const char *name, cJSON *item)
{
	cJSON_DeleteItemFromObjectCaseSensitive(object, name);
	if (cJSON_AddItemToObject(object, name, item))
		return item;
	cJSON_Delete(item);
	return NULL;
}

/* The member, which is replaced by an empty array unless it is an array. */
static inline cJSON *json_array(cJSON *object, const char *name)
{
	cJSON *member = json_get(object, name);

	return cJSON_IsArray(member) ? member : json_set(object, name, cJSON_CreateArray());
}
