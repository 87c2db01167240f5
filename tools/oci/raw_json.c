/* SPDX-License-Identifier: MIT */
#include "raw_json.h"

#include <string.h>

#include "base/cleanup.h"
#include "text.h"

/* Parses the value that follows the punctuation at *cursor, and moves to the next punctuation. */
static cJSON *next_value(const char **cursor, char **text)
{
	const char *start = *cursor + 1 + strspn(*cursor + 1, SPACE), *end;
	cJSON *value = cJSON_ParseWithOpts(start, &end, false);

	if (value && text)
		*text = strndup(start, end - start);
	*cursor = value ? end + strspn(end, SPACE) : start;
	return value;
}

cJSON *object_split(const char *text)
{
	cleanup_json cJSON *object = cJSON_CreateObject();
	const char *cursor = text ? text + strspn(text, SPACE) : "";

	while (*cursor == '{' || *cursor == ',') {
		cleanup_free char *raw = NULL;
		cleanup_json cJSON *name = next_value(&cursor, NULL);

		if (!name && *cursor == '}')
			break;

		cleanup_json cJSON *value = name ? next_value(&cursor, &raw) : NULL;

		if (!value || !raw || !object_set(object, name->valuestring, raw))
			return NULL;
	}
	return take_pointer(object);
}

const char *object_get(const cJSON *object, const char *name)
{
	const cJSON *member = json_get(object, name);

	return member && strcmp(member->valuestring, "null") != 0 ? member->valuestring : NULL;
}

bool object_set(cJSON *object, const char *name, const char *text)
{
	cJSON_DeleteItemFromObjectCaseSensitive(object, name);
	return object && (!text || cJSON_AddRawToObject(object, name, text));
}

bool object_nest(cJSON *object, const char *name, const cJSON *item)
{
	cleanup_free char *text = cJSON_PrintUnformatted(item);

	return text && object_set(object, name, text);
}
